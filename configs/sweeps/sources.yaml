# What is each source worth? Leaves each out in turn.
base: mix
arms:
  all: {}
leave_out: true
seeds: [0, 1, 2]
metric: loss

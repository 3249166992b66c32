# What each source is worth: the learnt mixture, with each left out in turn.
base: mix
arms:
  all: {}
leave_out: true
seeds: [0, 1, 2]
metric: loss

# `lei2020` on the paper's pairs and exemplars.
base: lei2020
data:
  merge_turns: false
model:
  near_copies: true  # the paper speaks of no filter

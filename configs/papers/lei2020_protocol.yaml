# `lei2020` on the paper's pairs and exemplars.
base: lei2020
data:
  merge_turns: false
  copies: exact  # or there would be fewer training pairs than the paper counts
model:
  near_copies: true  # the paper speaks of no filter

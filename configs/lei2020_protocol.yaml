# `lei2020` on the paper's own pairs, with the reading of phase III that keeps replies diverse.
base: lei2020
data:
  merge_turns: false
model:
  posterior: own
  search: auto

# `wae_study`, with the reading of phase III that keeps replies diverse.
base: wae_study
model:
  posterior: own
  search: auto

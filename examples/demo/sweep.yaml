# `sweep select` for scripts/demo. The rate is given, to save the search.
base:
  base: select
  model.learning_rate: 0.005
  train.own_epochs: 8
  decoding.examples: 0  # the model is too small to speak
arms:
  own: {train.amount: 0}
  random: {selection.method: random}
  chosen: {}
seeds: [0, 1, 2]
rotate: true
baseline: own
metric: loss
note: >-
  This is a demonstration, with a gain that we planted. The own conversations are made up from stock
  phrases, the heap hides more of them, and the model is a tiny one that starts from random weights.

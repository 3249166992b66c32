# What in data.sources helps your model, if anything?
base: select
arms:
  own: {train.amount: 0}
  random: {selection.method: random}
  chosen: {}
search:
  method: walk
  one_seed: true
  samples: 12
  space:
    model.learning_rate: [3.0e-6, 1.0e-5, 3.0e-5, 1.0e-4, 3.0e-4, 1.0e-3, 3.0e-3]
seeds: [0, 1, 2, 3]
rotate: true
baseline: own
metric: loss

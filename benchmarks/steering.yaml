# Does a policy that steers over a shortlist's bands beat shuffling that shortlist?
base:
  base: select
  selection.records: 1200
  model.learning_rate: 1.0e-4
  train: {own_epochs: null, by_conversation: false, steps: 96, validate_every: 12, patience: null}
  curriculum: {closing: 2, closing_rate: 1}
arms:
  shuffled: {}
  steered: {curriculum: {policy: bandit, reward: agreement, pools: likeness}}
seeds: [0, 1, 2]
rotate: true
baseline: shuffled
metric: loss

# `policies` in minutes, with data.share=0.1.
# Its length is in epochs, and so follows the share.
base:
  base: cai_small
  train:
    epochs: 2
    validate_every: 20
    validation_pairs: 128
    evaluation_pairs: 500
    round_metrics: needed
arms:
  none: {curriculum.policy: none}
  rl: {curriculum.policy: reinforce}
  random: {curriculum.policy: random}
  anti: {curriculum.policy: reinforce, curriculum.order: hard_first}
seeds: [0, 1, 2]
baseline: none
metric: loss

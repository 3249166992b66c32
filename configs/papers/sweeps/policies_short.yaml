# Do Cai et al.'s curricula help in a short run?
# It has a quarter of the steps in as many rounds. T is measured on a pilot that is as short.
base:
  base: cai_small
  train: {steps: 300, validate_every: 15, round_metrics: needed}
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
  anti: {curriculum.policy: reinforce, curriculum.order: hard_first}
seeds: [0, 1, 2, 3, 4]
baseline: none
metric: loss

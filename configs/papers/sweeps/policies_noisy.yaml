# Do Cai et al.'s curricula help on noisy pairs?
# Two fifths of the training pairs get another pair's response.
base:
  base: cai_small
  data: {noise: 0.4}
  train: {round_metrics: needed}
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
  anti: {curriculum.policy: reinforce, curriculum.order: hard_first}
seeds: [0, 1, 2, 3, 4]
baseline: none
metric: loss

# Cai et al.'s Eq. 4 as printed, beside our REINFORCE.
base:
  base: cai_small
  train: {round_metrics: needed}
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
  printed:
    curriculum:
      policy: reinforce
      advantage: raw
      entropy_bonus: 0
      learning_rate: 1.0e-4  # as released; the paper gives none
      decide_every: 1
seeds: [0, 1, 2]
baseline: none
metric: dist_2

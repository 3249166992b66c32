# Cai et al.'s Eq. 4 as printed, against a random policy.
# `controls` has our REINFORCE and shuffled epochs on the same seeds.
base:
  base: cai_small
  train: {round_metrics: needed}
arms:
  random: {curriculum.policy: random}
  printed:
    curriculum:
      policy: reinforce
      advantage: raw
      entropy_bonus: 0
      learning_rate: 1.0e-4  # as released; the paper gives none
      decide_every: 1
seeds: [0, 1, 2]
baseline: random
metric: dist_2

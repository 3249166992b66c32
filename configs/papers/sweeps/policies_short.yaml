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
  printed:  # Eq. 4 as it stands in the paper
    curriculum:
      policy: reinforce
      advantage: raw
      entropy_bonus: 0
      learning_rate: 1.0e-4  # as released; the paper gives none
      decide_every: 1
seeds: [0, 1, 2, 3, 4]
baseline: none
metric: loss

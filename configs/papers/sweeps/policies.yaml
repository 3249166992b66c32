# Cai et al.'s Table 6: learnt, random and hard first.
# Each is set against shuffled epochs.
base: study
arms:
  none: {curriculum.policy: none}
  rl: {curriculum.policy: reinforce}
  random: {curriculum.policy: random}
  anti: {curriculum.policy: reinforce, curriculum.order: hard_first}
seeds: [0, 1, 2]
baseline: none
metric: dist_2

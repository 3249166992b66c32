# `recommended` against shuffled epochs.
# Both run on the corpus as it is, and with 40% of it mismatched.
base: recommended
arms:
  none: {curriculum.policy: none}
  recommended: {}
grid:
  data.noise: [0, 0.4]
seeds: [0, 1, 2, 3, 4]
baseline: none
metric: dist_2

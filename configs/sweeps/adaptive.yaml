# On noisy data, does a policy that learns do better?
# It is set against a random one, and a fixed schedule of its choices.
base:
  base: recommended
  data.noise: 0.4
arms:
  random:
    curriculum: &choices
      policy: random
      begin: 0.5
      reward: gain
      curricula:
        - {name: all, attribute: length, order: shuffled}
        - {name: fitting, attribute: fit, threshold: 0.65}
        - {name: unfitting, attribute: fit, threshold: 0.65, order: hard_first}
        - {name: specific, attribute: specificity, cap: 0.5, order: hard_first}
  bandit:
    curriculum: {<<: *choices, policy: bandit}
  recommended: {}  # all, and then fitting
seeds: [0, 1, 2, 3, 4]
baseline: random
metric: dist_2

# `mix` in a minute or two, with a tiny model.
base: demo_mix
arms:
  shuffled_then_own: {curriculum.policy: none}
  learnt: {}
seeds: [0, 1, 2]
metric: loss

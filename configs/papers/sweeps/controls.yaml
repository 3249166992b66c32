# What is it about a curriculum that helps?
# Each control has one more of its ingredients.
base: study
arms:
  none: {curriculum.policy: none}  # shuffled epochs
  replacement:  # uniform draws with replacement, from all the pairs
    curriculum: {policy: fixed, attributes: [length], order: shuffled, start: 1}
  meaningless: {curriculum.policy: random, curriculum.order: shuffled}  # the same pace
  length: {curriculum.policy: fixed, curriculum.attributes: [length]}  # short first
  anti: {curriculum.policy: reinforce, curriculum.order: hard_first}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
seeds: [0, 1, 2]
baseline: none
metric: dist_2

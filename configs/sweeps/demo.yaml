# A small real sweep on the embedded corpus.
# It is enough to see the tool work, and no more.
base: demo
arms:
  none: {curriculum.policy: none}
  rl: {curriculum.policy: reinforce}
seeds: [0, 1, 2]
baseline: none
metric: loss

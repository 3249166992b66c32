# Cai et al.'s own setting: does a reward for every curriculum let REINFORCE beat a random policy?
base: study
arms:
  random: {curriculum.policy: random}
  agreement: {curriculum.policy: reinforce, curriculum.reward: agreement}
grid:
  data.noise: [0, 0.4]
seeds: [0, 1, 2]
metric: loss

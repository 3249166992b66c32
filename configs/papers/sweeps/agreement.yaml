# Does a reward for every curriculum help REINFORCE?
# It is set against a random policy, over Cai et al.'s curricula.
base: study
arms:
  random: {curriculum.policy: random}
  agreement: {curriculum.policy: reinforce, curriculum.reward: agreement}
grid:
  data.noise: [0, 0.4]
seeds: [0, 1, 2]
metric: loss

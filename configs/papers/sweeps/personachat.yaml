# Cai et al.'s Table 3 (a): Seq2Seq on PersonaChat.
base: study
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
seeds: [0, 1, 2]
baseline: none
metric: dist_2

# Cai et al.'s Table 3, for a Seq2Seq on PersonaChat.
# Its validation file alone is a tenth of DailyDialog, so the run is shorter.
base:
  base: cai_small
  train: {steps: 600, validate_every: 30}
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
seeds: [0, 1, 2]
baseline: none
metric: dist_2

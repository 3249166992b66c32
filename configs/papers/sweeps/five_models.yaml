# Cai et al.'s Table 3: does it help five models?
base: cai_small
arms:
  none: {curriculum.policy: none}
  random: {curriculum.policy: random}
  rl: {curriculum.policy: reinforce}
grid:
  model:
    - {name: seq2seq}
    - {name: cvae, latent_size: 16}
    - {name: transformer, embedding: 96, layers: 1}
    - {name: hred}
    - {name: dialogwae, latent_size: 16, prior_components: 1}
seeds: [0, 1, 2]
baseline: none
metric: dist_2

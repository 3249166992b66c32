# Lei et al.'s Table 1: four of its baselines.
# `ablation_diverse` has the other two.
base:
  base: wae_diverse
  train: {select: null, round_metrics: needed, validate_every: 400}
arms:
  exemplar_wae: {}
  seqgan: {model.name: seqgan}
  cvae_co: {model.name: cvae_co}
  vhred: {model.name: vhred}
  vhcr: {model.name: vhcr}
seeds: [0, 1, 2]
baseline: exemplar_wae
metric: bleu_f1

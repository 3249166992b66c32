# Lei et al.'s Table 2, against DialogWAE-GMP alone.
base:
  base: wae_diverse
  train: {select: null, round_metrics: needed, validate_every: 400}
arms:
  dialogwae_gmp: {model.name: dialogwae, model.prior_components: 5}
  exemplar_wae: {}
seeds: [0, 1, 2]
baseline: dialogwae_gmp
metric: bleu_f1

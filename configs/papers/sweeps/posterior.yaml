# Three readings of the exemplar WAE's phase III.
# Each is set against DialogWAE-GMP.
base: wae_diverse
arms:
  dialogwae_gmp: {model.name: dialogwae, model.prior_components: 5}
  choose: {model.posterior: choose}
  sum: {model.posterior: sum}
  own: {model.posterior: own}
seeds: [0, 1, 2]
metric: inter_dist_2
split: validation

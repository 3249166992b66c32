# The ablations of Lei et al.'s Table 1, on a small model.
# Two of its baselines run too, at an equal number of updates.
base: wae_diverse
arms:
  full: {}
  without_i: {model.phase_epochs: [0, 0.05]}
  without_ii: {model.phase_epochs: [0.5, 0]}
  without_curriculum: {model.phase_epochs: [0, 0]}
  without_exemplar: {model.retrieve: false}
  dialogwae_gmp: {model.name: dialogwae, model.prior_components: 5}
  hred: {model.name: hred}
seeds: [0, 1, 2]
baseline: full
metric: bleu_f1

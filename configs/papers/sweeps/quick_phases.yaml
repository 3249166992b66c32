# Phase lengths and k in minutes, with data.share=0.1.
# Its length is in epochs, and so follows the share.
base:
  base: wae_diverse
  train:
    epochs: 1.5
    validate_every: 60
    validation_pairs: 128
    evaluation_pairs: 200
    round_metrics: needed
arms:
  no_phases: {model.phase_epochs: [0, 0]}
  phases: {model.phase_epochs: [0.75, 0.25]}
grid:
  model.exemplars: [1, 4]
seeds: [0, 1, 2]
baseline: no_phases
metric: bleu_f1
split: validation

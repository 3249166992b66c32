# The lengths of the exemplar WAE's phases I and II.
# Each cell has an equal number of updates in all.
base: wae_diverse
grid:
  model.phase_epochs: [[0, 0], [0, 0.05], [0, 0.2], [0.5, 0], [0.5, 0.05], [0.5, 0.2]]
seeds: [0, 1, 2]
metric: bleu_f1
split: validation

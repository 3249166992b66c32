# Lei et al.'s Figure 5: the number of exemplars, k.
base: wae_diverse
grid:
  model.exemplars: [1, 2, 3, 4, 5]
seeds: [0, 1, 2]
metric: bleu_f1
split: validation

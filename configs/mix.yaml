# A learnt mixture of data.sources, then your own pairs.
# The mixture is steered by the own pairs in `data.path`. Its batches are half the size of `study`'s,
# since the sources that matter are soon used up.
base: study
curriculum:
  policy: bandit
  pools: sources
  reward: agreement
  closing: 5
train:
  batch_size: 32
  round_metrics: needed
  average: 100  # at this rate the weights are noisy, and would hide how far a run has come

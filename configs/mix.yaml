# `study` under a learnt mixture of `data.sources`, steered by your own pairs in `data.path`, and
# ending on those. Its batches are half the size, since the sources that matter are soon used up.
base: study
curriculum:
  policy: bandit
  pools: sources
  reward: agreement
  closing: 5
train:
  batch_size: 32
  round_metrics: needed
  average: 100
  select: loss

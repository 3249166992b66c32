# `study` under a learnt mixture of `data.sources`, steered by your own pairs in `data.path`, and
# ending on those. Its batches are half the size, since the sources that matter are soon used up.
base: study
curriculum:
  policy: bandit
  pools: sources
  reward: agreement
  closing: 4
train:
  batch_size: 32
  round_metrics: needed
  select: loss

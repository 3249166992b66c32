# Cai et al.'s Seq2Seq and scheduler, for a GPU.
# What the paper leaves open follows their released scripts. The manual lists the differences.
data:
  history: 3
model:
  name: seq2seq
  vocabulary: 20000
  max_words: 128
  max_context: 128
  embedding: 300
  hidden: 512
  layers: 2
  dropout: 0.2
  learning_rate: 5.0e-4
  warm_up: 0.1
  decay: 0.9
  clip: 0.1
curriculum:
  policy: reinforce
  attributes: [specificity, repetitiveness, relatedness, continuity, confidence]
  start: 0.01
  duration: auto
  clock: own
  draw: replacement
  reward: ratio
  decide_every: 1
train:
  steps: 18000 # 30 epochs of DailyDialog
  batch_size: 128
  validate_every: 120 # a fifth of an epoch
  validation_pairs: 1000
  select: loss

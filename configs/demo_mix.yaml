# `mix`, with a tiny model.
base: mix
model:
  vocabulary: 2000
  max_words: 16
  embedding: 48
  hidden: 64
  learning_rate: 0.01
curriculum:
  closing: 3
  probe_pairs: 8
train:
  steps: 240
  batch_size: 16
  validate_every: 20
  average: 20
decoding:
  max_words: 16

# Cai et al.'s scheduler on a tiny model, in seconds.
data:
  history: 2
model:
  name: seq2seq
  vocabulary: 2000
  max_words: 20
  embedding: 64
  hidden: 96
curriculum:
  policy: reinforce
train:
  steps: 160
  batch_size: 32
  validate_every: 20
  validation_pairs: 200
decoding:
  max_words: 20

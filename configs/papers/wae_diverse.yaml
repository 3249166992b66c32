# A small exemplar WAE, in minutes.
# It is Lei et al.'s model, and learns DailyDialog on one core.
data:
  history: 1
model:
  name: exemplar_wae
  vocabulary: 2500
  max_words: 20
  embedding: 64
  hidden: 96
  latent_size: 16
  exemplars: 4
  phase_epochs: [0.5, 0.05]
curriculum:
  policy: none
train:
  steps: 1600
  batch_size: 64
  validate_every: 100
  validation_pairs: 256
  evaluation_pairs: 1000
decoding:
  max_words: 20
  samples: 10

# Lei et al.'s exemplar WAE at their size, for a GPU.
# Where they give no setting, it is DialogWAE's. Their GloVe vectors are in `lei2020_protocol`.
data:
  history: 10
model:
  name: exemplar_wae
  vocabulary: 10000
  max_words: 40
  embedding: 200
  hidden: 300
  latent_size: 200
  dropout: 0.5
  exemplars: 4
  phase_epochs: [10, 10]
  optimiser: rmsprop
  learning_rate: 1.0e-3
  decay: 0
  generator_rate: 5.0e-5
  critic_rate: 1.0e-5
curriculum:
  policy: none
train:
  steps: 120000 # 50 epochs of DailyDialog; the paper gives no total
  batch_size: 32
  validate_every: 1200
  checkpoint_every: 1
decoding:
  max_words: 40
  samples: 10

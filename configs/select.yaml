# As much of a heap as helps, then your own data.
base: pretrained
data:
  history: 1000  # whole conversations, so that their replies share one pass through the model
  held_out: 0.2
selection:
  method: likeness
curriculum:
  policy: auto  # the bandit, unless you fix the amount
  reward: agreement
model:
  learning_rate: 3.0e-5
  warm_up: 0  # the first probe comes after five steps, which must have taught something
  decay: 0  # any pass may be the last, so `train.average` settles the weights instead
train:
  own_epochs: 3
  by_conversation: true
  batch_size: 16
  validate_every: 500  # and after each pass over the own conversations
  validation_pairs: 1000
  round_metrics: needed
  average: 10
  patience: 1
  checkpoint_every: 5
decoding:
  examples: 8  # the verdict is on loss, and replies to every pair would take a fifth of the time

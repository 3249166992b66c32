# Fine-tunes every weight of a Hugging Face model.
data:
  history: 5
model:
  name: pretrained
  path: HuggingFaceTB/SmolLM2-135M-Instruct
curriculum:
  policy: none
  # These act once you choose another policy.
  duration: 300 # `auto` would fine-tune once more to measure it
  clock: shared # or five curricula would not admit every pair within the run
  draw: least_seen # a large model soon learns a repeated pair by heart
  reward: loss
train:
  steps: 1000
  batch_size: 16
  validate_every: 25
  validation_pairs: 128
  evaluation_pairs: 1000
  checkpoint_every: 10
decoding:
  max_words: 48

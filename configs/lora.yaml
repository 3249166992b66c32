# LoRA adapters on a Hugging Face model.
data:
  history: 5
model:
  name: pretrained
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: 4
curriculum:
  policy: none
train:
  epochs: 1
  batch_size: 16
  validate_every: 50
  validation_pairs: 128
  evaluation_pairs: 1000
  round_metrics: needed
decoding:
  max_words: 48

# A Seq2Seq that learns DailyDialog in a few minutes on one core: the base of the studies.
data:
  history: 1
model:
  name: seq2seq
  vocabulary: 4096
  embedding: 128
  hidden: 128
curriculum:
  policy: none
train:
  steps: 2400
  batch_size: 64
  validate_every: 60

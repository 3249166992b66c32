# A small Seq2Seq on shuffled epochs, in minutes.
# It learns DailyDialog on one core, and is the base of the studies.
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

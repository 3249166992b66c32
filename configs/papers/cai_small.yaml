# A smaller Seq2Seq, for sweeps of many trials.
# It has the size of `wae_diverse`, and makes one pass over DailyDialog.
base: wae_diverse
model.name: seq2seq
train:
  steps: 1200
  validate_every: 60
decoding:
  samples: 1

# `cai2020` on the paper's pairs, with Eq. 4 as printed.
# It needs data.vectors=glove.6B.300d.txt, and is refused without 300-wide vectors.
# For PersonaChat, add data.responder=all.
base: cai2020
data:
  deduplicate: true
  copies: exact  # or there would be fewer training pairs than the paper counts
model:
  from_vectors: true  # as released
curriculum:
  advantage: raw
  learning_rate: 1.0e-4  # as released
  entropy_bonus: 0
train:
  select: auto

# Cai et al.'s Table 3 as they ran it, for GPUs.
# Five models, with and without the curriculum. They are a grid, so that the verdict compares each
# with itself on shuffled epochs.
base: cai2020_protocol
arms:
  none: {curriculum.policy: none}
  curriculum: {curriculum.policy: reinforce}
grid:
  model:
    - {name: seq2seq}
    - {name: cvae, latent_size: 64}
    - {name: transformer, layers: 6, heads: 8}
    - {name: hred}
    - {name: dialogwae, prior_components: 1, latent_size: 200, generator_rate: 5.0e-5, critic_rate: 1.0e-5}
seeds: [0, 1, 2]
baseline: none
metric: dist_2
note: >-
  The published rows are Cai et al.'s Table 3 (b), on DailyDialog with their word vectors. Their other
  columns are defined otherwise than ours, and are left out.
published:
  Seq2Seq:
    {bleu: 0.00399, dist_1: 0.01542, dist_2: 0.09701, dist_3: 0.22005, intra_1: 0.911, greedy: 0.6845}
  Seq2Seq with the curriculum:
    {bleu: 0.00617, dist_1: 0.01846, dist_2: 0.11665, dist_3: 0.25918, intra_1: 0.9328, greedy: 0.6891}
  CVAE:
    {bleu: 0.00406, dist_1: 0.01615, dist_2: 0.11187, dist_3: 0.26588, intra_1: 0.9056, greedy: 0.689}
  CVAE with the curriculum:
    {bleu: 0.00691, dist_1: 0.0189, dist_2: 0.13125, dist_3: 0.30793, intra_1: 0.9448, greedy: 0.69}
  Transformer:
    {bleu: 0.00412, dist_1: 0.02617, dist_2: 0.13212, dist_3: 0.25175, intra_1: 0.905, greedy: 0.6786}
  Transformer with the curriculum:
    {bleu: 0.008063, dist_1: 0.02917, dist_2: 0.15509, dist_3: 0.30954, intra_1: 0.9438, greedy: 0.684}
  HRED:
    {bleu: 0.001746, dist_1: 0.02323, dist_2: 0.11563, dist_3: 0.22471, intra_1: 0.9401, greedy: 0.6749}
  HRED with the curriculum:
    {bleu: 0.003834, dist_1: 0.02448, dist_2: 0.1288, dist_3: 0.26355, intra_1: 0.9418, greedy: 0.6814}
  DialogWAE:
    {bleu: 0.000303, dist_1: 0.02244, dist_2: 0.1234, dist_3: 0.26109, intra_1: 0.9298, greedy: 0.6552}
  DialogWAE with the curriculum:
    {bleu: 0.000814, dist_1: 0.02654, dist_2: 0.16311, dist_3: 0.36591, intra_1: 0.9279, greedy: 0.666}

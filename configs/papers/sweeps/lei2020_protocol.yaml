# Lei et al.'s Table 1 as they ran it, for GPUs.
# Six baselines, their model under two readings of phase III, and four ablations.
base: lei2020_protocol
arms:
  hred: {model: {name: hred, optimiser: adam}}
  seqgan: {model: {name: seqgan, optimiser: adam, max_context: 410}} # all ten turns
  cvae_co: {model: {name: cvae_co, optimiser: adam}}
  vhred: {model: {name: vhred, optimiser: adam, free_nats: 0}}
  vhcr: {model: {name: vhcr, optimiser: adam, free_nats: 0}}
  dialogwae_gmp: {model: {name: dialogwae, prior_components: 3, optimiser: sgd, learning_rate: 1}}
  exemplar_wae: {}
  as_printed: {model.posterior: choose}
  without_phase_1: {model.phase_epochs: [0, 10]}
  without_phase_2: {model.phase_epochs: [10, 0]}
  without_curriculum: {model.phase_epochs: [0, 0]}
  without_exemplars: {model.retrieve: false}
seeds: [0, 1, 2]
baseline: dialogwae_gmp
metric: bleu_f1
note: >-
  The published rows are Lei et al.'s Table 1, on DailyDialog with GloVe vectors. Their extrema and
  intra-dist-2 are defined otherwise than ours, and are left out. `exemplar_wae` and its ablations have
  model.posterior=own, which the paper's prose allows. `as_printed` follows its equations. On a small
  model those give an inter-dist-2 of .232, against .709 for DialogWAE-GMP.
published:
  HRED:
    {legacy_bleu_recall: 0.232, legacy_bleu_precision: 0.232, legacy_bleu_f1: 0.232, legacy_bow_greedy: 0.798,
     bow_average: 0.915, intra_dist_1: 0.935, inter_dist_1: 0.093, inter_dist_2: 0.097}
  SeqGAN:
    {legacy_bleu_recall: 0.270, legacy_bleu_precision: 0.270, legacy_bleu_f1: 0.270, legacy_bow_greedy: 0.774,
     bow_average: 0.907, intra_dist_1: 0.747, inter_dist_1: 0.075, inter_dist_2: 0.081}
  CVAE-CO:
    {legacy_bleu_recall: 0.259, legacy_bleu_precision: 0.244, legacy_bleu_f1: 0.251, legacy_bow_greedy: 0.818,
     bow_average: 0.914, intra_dist_1: 0.821, inter_dist_1: 0.106, inter_dist_2: 0.126}
  VHRED:
    {legacy_bleu_recall: 0.271, legacy_bleu_precision: 0.260, legacy_bleu_f1: 0.265, legacy_bow_greedy: 0.786,
     bow_average: 0.892, intra_dist_1: 0.633, inter_dist_1: 0.071, inter_dist_2: 0.089}
  VHCR:
    {legacy_bleu_recall: 0.289, legacy_bleu_precision: 0.266, legacy_bleu_f1: 0.277, legacy_bow_greedy: 0.798,
     bow_average: 0.925, intra_dist_1: 0.768, inter_dist_1: 0.105, inter_dist_2: 0.129}
  DialogWAE-GMP:
    {legacy_bleu_recall: 0.336, legacy_bleu_precision: 0.230, legacy_bleu_f1: 0.273, legacy_bow_greedy: 0.861,
     bow_average: 0.945, intra_dist_1: 0.881, inter_dist_1: 0.450, inter_dist_2: 0.776}
  Exemplar WAE:
    {legacy_bleu_recall: 0.357, legacy_bleu_precision: 0.255, legacy_bleu_f1: 0.297, legacy_bow_greedy: 0.851,
     bow_average: 0.951, intra_dist_1: 0.883, inter_dist_1: 0.479, inter_dist_2: 0.843}
  w/o I:
    {legacy_bleu_recall: 0.325, legacy_bleu_precision: 0.208, legacy_bleu_f1: 0.254, legacy_bow_greedy: 0.856,
     bow_average: 0.942, intra_dist_1: 0.922, inter_dist_1: 0.594, inter_dist_2: 0.911}
  w/o II:
    {legacy_bleu_recall: 0.343, legacy_bleu_precision: 0.234, legacy_bleu_f1: 0.278, legacy_bow_greedy: 0.863,
     bow_average: 0.948, intra_dist_1: 0.903, inter_dist_1: 0.507, inter_dist_2: 0.844}
  w/o Curriculum:
    {legacy_bleu_recall: 0.304, legacy_bleu_precision: 0.180, legacy_bleu_f1: 0.226, legacy_bow_greedy: 0.867,
     bow_average: 0.941, intra_dist_1: 0.850, inter_dist_1: 0.516, inter_dist_2: 0.801}
  w/o exemplars:
    {legacy_bleu_recall: 0.289, legacy_bleu_precision: 0.188, legacy_bleu_f1: 0.228, legacy_bow_greedy: 0.850,
     bow_average: 0.940, intra_dist_1: 0.951, inter_dist_1: 0.449, inter_dist_2: 0.686}

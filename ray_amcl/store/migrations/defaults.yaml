# Every default of formats 1 and 2, and for a key that one of them lacked, the value that it behaved
# as. This is a record of the past: a default that changes today does not change here.
data:
  {path: null, sources: null, format: auto, history: 3, vectors: null, drop_overlap: true,
   deduplicate: false, held_out: null, noise: 0.0, context_column: null, response_column: null,
   text_column: null, dialogue_column: null, speaker_column: null, order_column: null,
   ignore_columns: [], responder: null, merge_turns: true, seed: 0}
curriculum:
  {policy: reinforce, pools: attributes, without: [], max_passes: 4.0, closing: 0,
   closing_rate: 0.1,
   attributes: [specificity, repetitiveness, relatedness, continuity, confidence], curricula: null,
   begin: 0.0, order: easy_first, start: 0.01, cap: 1.0, duration: auto, clock: own,
   draw: replacement, confidence: seq2seq, reward: ratio, probe_pairs: 16, decide_every: null,
   mixture: null, learning_rate: null, advantage: rank, entropy_bonus: 0.01, policy_from: null,
   frozen: false}
train:
  {steps: 2400, epochs: null, batch_size: 64, accumulate: 1, workers: 1, validate_every: 60,
   validation_pairs: 500, evaluation_pairs: null, device: auto, precision: auto, threads: null,
   metrics: [], round_metrics: all, select: null, average: null, patience: null,
   checkpoint_every: 5}
decoding:
  {method: greedy, beams: 5, top_p: 0.9, max_words: 30, samples: null}
model:
  {optimiser: adam, learning_rate: 0.004, warm_up: 0.0, decay: 0.3, clip: 1.0, weight_decay: 0.0}
models:  # each over `model`
  seq2seq:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, layers: 1, max_context: 128}
  cvae:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, layers: 1, max_context: 128, latent_size: 32, kl_annealing: 0.8,
     free_nats: 0.0, word_drop: 0.0, bag_of_words: true}
  transformer:
    {warm_up: 0.1, vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, layers: 2, max_context: 128, heads: 4, expansion: 4}
  hred:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false}
  vhred:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, latent_size: 32, kl_annealing: 0.8, free_nats: 2.0, word_drop: 0.25}
  vhcr:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, latent_size: 32, kl_annealing: 0.8, free_nats: 2.0, word_drop: 0.0,
     utterance_drop: 0.25}
  cvae_co:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, latent_size: 32, weaning: 0.5, code_weight: 1.0, free_nats: 5.0}
  seqgan:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, layers: 1, max_context: 128, pretraining: 0.8, head_start: 0.1,
     reward_weight: 1.0, discriminator_rate: 0.002}
  dialogwae:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, latent_size: 64, critic_steps: 5, gradient_penalty: 10.0,
     generator_rate: 0.0005, critic_rate: 0.0005, temperature: 0.1, prior_components: 3}
  exemplar_wae:
    {vocabulary: 4096, max_words: 40, embedding: 128, hidden: 128, dropout: 0.0,
     from_vectors: false, latent_size: 64, critic_steps: 5, gradient_penalty: 10.0,
     generator_rate: 0.0005, critic_rate: 0.0005, temperature: 0.1, exemplars: 4, retrieve: true,
     near_copies: true, phase_epochs: [0.2, 0.1], posterior: choose}
  pretrained:
    {learning_rate: 0.0001, warm_up: 0.05, revision: null, lora: null, max_context: 512,
     max_response: 128, gradient_checkpointing: false, end_token: template}

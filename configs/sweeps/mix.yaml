# Does a learnt mixture beat shuffling, then fine-tuning?
base: mix
arms:
  own: {curriculum: {policy: fixed, pools: own, closing: 0}}
  shuffled: {curriculum: {policy: none, closing: 0}}
  shuffled_then_own: {curriculum.policy: none}
  random: {curriculum.policy: random}  # every source alike
  learnt: {}
seeds: [0, 1, 2]
baseline: shuffled_then_own
metric: loss

# Do adapters learn more from the pairs that fit best?
base: lora
arms:
  shuffled: {}
  best_fitting:  # the half of the pairs whose responses belong most to their contexts
    curriculum: {policy: fixed, attributes: [fit], start: 0.5, cap: 0.5, duration: 1, draw: least_seen}
seeds: [0, 1, 2]
baseline: shuffled
metric: loss

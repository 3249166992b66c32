# Cai et al.'s Table 5: each attribute against all five.
base: study
arms:
  all: {curriculum.policy: reinforce}
  none: {curriculum.policy: none}
  specificity: {curriculum: {policy: fixed, attributes: [specificity]}}
  repetitiveness: {curriculum: {policy: fixed, attributes: [repetitiveness]}}
  relatedness: {curriculum: {policy: fixed, attributes: [relatedness]}}
  continuity: {curriculum: {policy: fixed, attributes: [continuity]}}
  confidence: {curriculum: {policy: fixed, attributes: [confidence]}}
seeds: [0, 1, 2]
baseline: all
metric: dist_2
split: validation

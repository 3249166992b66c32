# `mix` in a minute or two, as scripts/demo runs it.
base: demo_mix
arms:
  shuffled_then_own: {curriculum.policy: none}
  learnt: {}
seeds: [0, 1, 2]
metric: loss
note: >-
  This is a demonstration, on a corpus too small for good replies. The own conversations and the
  source english are parts of ChatterBot's English corpus. The other sources are planted: two in other
  languages, and one of the same English replies given to the wrong contexts.

# Shuffled epochs, then the pairs that fit best.
# The last quarter is on the pairs whose response clearly belongs to its context. The manual's
# results say what to expect of it.
base: study
curriculum:
  policy: fixed
  begin: 0.75
  start: 1
  draw: least_seen
  curricula:
    - {attribute: fit, threshold: 0.65}

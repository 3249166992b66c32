# Shuffled epochs, and then a last quarter on the pairs whose response clearly belongs to its
# context. docs/results.md says what to expect of it.
base: study
curriculum:
  policy: fixed
  begin: 0.75
  start: 1
  draw: least_seen
  curricula:
    - {attribute: fit, threshold: 0.65}

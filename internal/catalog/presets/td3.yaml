reference:
  steps: 1_000_000
general:
  learning_starts: 10_000

reference:
  steps: 500_000
general:
  double_q: true

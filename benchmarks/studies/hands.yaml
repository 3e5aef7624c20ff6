# MAG-KD, its baselines and its ablations on WLASL-300's hands.
recipe: magkd_hands
baseline: alone
robustness: true
variants:
  alone: {teachers: null, logits: null, features: null, student.dropout: 0.2}  # its own best, on validation data
  best single teacher: {teachers.local: null, teachers.all: null, logits: {use: aver}}  # best on validation data
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}
  no mask: {logits.mask: none}
  soft mask: {logits.mask: soft}
  features gated too: {features: {use: gated}}
  published gate: {logits.gate_regulariser: 0}
  literal loss: {plugins: [examples/mag_literal.py], logits: {use: mag_literal}}
  live teachers: {train.views: live}

# MAG-KD against its baselines and ablations on WLASL-300's hands, clean and noisy. From the repository's root:
#   kdkit sweep benchmarks/magkd_study.yaml data.path=CLIPS.npz
recipe: magkd_hands
baseline: alone
robustness: true
variants:
  alone: {teachers: null, logits: null, features: null, student.dropout: 0.2}  # its own best, on validation data
  best single teacher: {teachers.local: null, teachers.bone: null, logits: {use: aver}}
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}
  no mask: {logits.mask: none}
  soft mask: {logits.mask: soft}
  features gated too: {features: {use: gated}}
  published gate: {logits.gate_regulariser: 0}
  sample code's loss: {plugins: [examples/mag_literal.py], logits: {use: mag_literal}}

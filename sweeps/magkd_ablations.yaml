# MAG-KD against its baselines and ablations, clean and noisy. On another set: recipe=magkd_wlasl100
recipe: magkd_autsl
baseline: alone
robustness: true
variants:
  alone: {teachers: null, logits: null, features: null}
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}
  no mask: {logits.mask: none}
  soft mask: {logits.mask: soft}
  features gated too: {features: {use: gated}}
  published gate: {logits.gate_regulariser: 0}

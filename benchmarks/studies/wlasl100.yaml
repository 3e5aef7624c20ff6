# The main rows with the paper's kinds of model: three graph teachers, and STA-GCN as the student.
recipe: magkd_wlasl100
baseline: alone
robustness: true
variants:
  alone: {teachers: null, logits: null, features: null}
  best single teacher: {teachers.ctr: null, teachers.td: null, logits: {use: aver}}  # best on validation data
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}

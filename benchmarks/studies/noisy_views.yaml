# Views with ten times the noise that the teachers were trained on, which misleads them.
recipe: magkd_hands
baseline: AVER
robustness: true
set:
  data.augment: {jitter: 0.1}
  teachers:
    local: {use: run, path: runs/teachers/teachers/local.safetensors}
    bone: {use: run, path: runs/teachers/teachers/bone.safetensors}
    all: {use: run, path: runs/teachers/teachers/all.safetensors}
variants:
  alone: {teachers: null, logits: null, features: null, student.dropout: 0.2}
  AVER: {logits: {use: aver}}
  MAG-KD: {}

# One of the three teachers is confidently wrong on a third of the classes. magkd_study.py makes it.
recipe: magkd_hands
baseline: AVER
set:
  teachers:
    local: {use: run, path: runs/teachers/teachers/local.safetensors}
    wrong: {use: run, path: runs/teachers-one-wrong/teachers/bone.safetensors}
    all: {use: run, path: runs/teachers/teachers/all.safetensors}
variants:
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}

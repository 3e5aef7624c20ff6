# A fourth teacher joins the three, and is confidently wrong on a third of the classes. magkd_study.py makes it.
recipe: magkd_hands
baseline: AVER
set:
  teachers.wrong: {use: run, path: runs/teachers-one-wrong/teachers/bone.safetensors}
variants:
  AVER: {logits: {use: aver}}
  CA-MKD: {logits: {use: camkd}}
  MAG-KD: {}

# For the 0.072 M student, the paper finds AVER better than MAG-KD.
recipe: magkd_autsl
set: {student.size: s}
variants:
  AVER: {logits: {use: aver}}
  MAG-KD: {}

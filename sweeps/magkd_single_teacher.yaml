# Are three teachers better than the best one?
recipe: magkd_autsl
baseline: alone
variants:
  alone: {teachers: null, logits: null, features: null}
  CTR-GCN: {teachers.sl: null, teachers.td: null, logits: {use: aver}}
  SL-GCN: {teachers.ctr: null, teachers.td: null, logits: {use: aver}}
  TD-GCN: {teachers.ctr: null, teachers.sl: null, logits: {use: aver}}
  MAG-KD: {}

# MAG-KD's baseline: the same teachers and features, but every teacher's logits count equally, with no mask or gate.
extends: magkd_autsl.yaml
name: aver-autsl
logits: {use: aver, temperature: 4, weight: 1}

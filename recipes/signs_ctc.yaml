# Continuous recognition: two sequence teachers, and a small student that learns from them step by step.
name: ctc
data: {use: sentences, path: sentences.npz}
teachers:
  local: &teacher
    use: signconv
    size: m
    seed: 1
    train: {epochs: 12, batch_size: 16, lr: 0.003, weight_decay: 0.1, warmup: 1}
  bone: {<<: *teacher, seed: 2, streams: [joint, bone, joint_motion]}
student: {use: signconv, size: s}
logits: {use: aver, temperature: 2, weight: 2}
train: {epochs: 12, batch_size: 16, lr: 0.005, weight_decay: 0.1, warmup: 1}
baseline: true
deploy: [{use: onnxruntime}]

# A small classifier for `kdkit stream`, from clips of single signs.
name: streaming
data:
  use: keypoints
  path: clips.npz
  augment: {crop: 0.65}  # within a sentence, a window holds a sign without the rest on either side of it
task: {use: classification, label_smoothing: 0.1}
teachers:
  local: &teacher
    use: signconv
    size: m
    seed: 1
    train: {epochs: 80, batch_size: 32, lr: 0.005, weight_decay: 0.1, keep: last}
  bone: {<<: *teacher, seed: 2, streams: [joint, bone, joint_motion]}
student: {use: signconv, size: s}
logits: {use: aver, temperature: 2}
train: {epochs: 80, batch_size: 32, lr: 0.01, weight_decay: 0.1, keep: last, views: 24}
deploy: [{use: onnxruntime}]

# MAG-KD on the hands of WLASL-300, for comparing methods on a CPU. Its settings were chosen on validation data.
# Last epochs are kept, so no checkpoint is picked on the clips that are then scored.
name: hands
data: {use: keypoints, path: data/wlasl300-hands/clips.npz, layout: hands20, dimensions: 3, frames: 32}
task: {use: classification, label_smoothing: 0.1}
teachers:
  local: &teacher
    use: signconv
    size: m
    dropout: 0.5
    task: {use: classification, label_smoothing: 0}  # smoothing flattens what a teacher knows of wrong classes
    seed: 1
    streams: [joint, local, joint_motion]
    train: {epochs: 150, lr: 0.005, weight_decay: 0.3, keep: last}
  bone: {<<: *teacher, seed: 2, streams: [joint, bone, joint_motion]}
  all: {<<: *teacher, seed: 3, streams: [joint, local, bone, joint_motion, bone_motion]}
student: {use: signconv, size: s}
logits: {use: mag, temperature: 4}
features: {use: static_average}
train: {epochs: 150, lr: 0.01, weight_decay: 0.25, keep: last}

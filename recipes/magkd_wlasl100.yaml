# MAG-KD on WLASL-100, sized to end within an hour on two CPU cores: half-width teachers and 16 frames.
name: magkd-wlasl100
seed: 0
data:
  use: keypoints
  path: data/wlasl100/clips.npz
  layout: sign27
  frames: 16
  # The graph teachers learn slowly, and mirror images and dropped frames cost them more epochs than this budget has.
  augment: {mirror: 0, drop_frames: 0, drop_joints: 0}
  hint: >
    WLASL (Li et al., WACV 2020) is distributed as videos, at https://github.com/dxli94/WLASL. This recipe expects
    body and hand keypoints from them as packed clips: set data.path=FILE. docs/clips.md has the format.
task: {use: classification, label_smoothing: 0.1}
teachers:
  ctr: &teacher
    use: ctrgcn
    width: 0.5
    streams: [joint, local, joint_motion]
    train: {epochs: 160, batch_size: 32, lr: 0.005, weight_decay: 0.1}
  sl: {<<: *teacher, use: slgcn}
  td: {<<: *teacher, use: tdgcn}
student: {use: stagcn, size: m}
logits: {use: mag, temperature: 4, weight: 1}
features: {use: static_average, weight: 1}
train: {epochs: 150, batch_size: 32, lr: 0.005, weight_decay: 0.1, views: auto}
baseline: true
deploy:
  - {use: onnxruntime}
  - {use: tensorrt, target: jetson-nano, precision: fp16}

# The whole MAG-KD flow in miniature, on SYNTHETIC signs from a built-in procedural signer. Nothing is downloaded.
# Its scores show that the parts work together. They say nothing about real signing, nor about what distillation
# gains: these teachers train for seconds, and the student solves this data alone.
name: quickstart
data: {use: synthetic_signs, classes: 16, signers: 20, frames: 12}
task: {use: classification, label_smoothing: 0.1}
teachers:
  ctr: &teacher
    use: ctrgcn
    width: 0.25
    streams: [joint, local, joint_motion]
    train: {epochs: 14, batch_size: 16, lr: 0.005, warmup: 1}
  sl: {<<: *teacher, use: slgcn}
  td: {<<: *teacher, use: tdgcn}
student: {use: signconv, size: s}
logits: {use: mag, temperature: 4}
features: {use: static_average}
train: {epochs: 30, batch_size: 32, warmup: 2, views: auto}
baseline: true
deploy:
  - {use: onnxruntime}
  - {use: tensorrt, target: jetson-nano, precision: fp16}

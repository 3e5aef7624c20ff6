# OKDHP as published on MPII: a 4-stack hourglass with three balanced branches. It needs a GPU, and has not been run.
name: okdhp-mpii
data:
  use: poses
  path: data/mpii
  size: [256, 256]
  augment: {scale: 0.25, rotate: 30}
  hint: >
    A folder with MPII's images, and the annot/ files that HRNet's repository distributes: train.json, valid.json and
    gt_valid.mat, whose head boxes give PCKh.
task: {use: heatmaps, sigma: 2, decoding: quarter, flip_test: true}
teachers:  # unbalanced: teachers.b2.stacks=4 teachers.b3.stacks=6
  b2: {use: hourglass_branch, shared: 2, stacks: 2}
  b3: {use: hourglass_branch, shared: 2, stacks: 2}
student: {use: hourglass, stacks: 4, width: 256}
logits: {use: okdhp}
train:
  {epochs: 150, batch_size: 16, lr: 0.00025, weight_decay: 0, warmup: 0, schedule: step, milestones: [90, 120],
   clip: null}
baseline: true
deploy: [{use: onnxruntime}, {use: tensorrt, target: jetson-nano, precision: fp16}]

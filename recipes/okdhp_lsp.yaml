# OKDHP sized for two CPU cores: a narrow 2-stack hourglass on Leeds Sports Pose, in COCO's format.
name: okdhp-lsp
data:
  use: poses
  path: data/lsp_coco.tar
  annotations: {train: annotations/train.json, test: annotations/val.json}  # validation data is cut from train
  size: [64, 64]
task: {use: heatmaps, sigma: 1}
teachers:
  b2: {use: hourglass_branch}
  b3: {use: hourglass_branch}
student: {use: hourglass, stacks: 2, width: 64, depth: 3}
logits: {use: okdhp, temperature: 0.2, kl_weight: 20, detach: true}  # far stronger than published; see docs/okdhp.md
train: {epochs: 40, batch_size: 16, lr: 0.01, weight_decay: 0.01, warmup: 1, validate_every: 5}
baseline: true
deploy: {use: onnxruntime}

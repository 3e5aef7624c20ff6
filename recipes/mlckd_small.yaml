# MLCKD sized for two CPU cores. No label is learned from; labels, if the data has them, only score the features.
name: mlckd-small
data: {use: images, path: data/stl10.tar, augment: simclr}
task: {use: contrastive, temperature: 0.2, weight: 0}
teachers:
  # Departure: the paper's teacher is pretrained without labels. This one learned ImageNet's.
  r18:
    use: timm
    model: resnet18.a1_in1k
    input: {size: 96}
    head: {branches: 3}
    train: {freeze: backbone, epochs: 8, batch_size: 128, warmup: 1, validate_every: 8}  # stage 1
student: {use: resnet, width: 16, input: {size: 64}, head: {branches: 3}}
features: {use: mlckd, temperature: 0.2}  # stage 2
train: {epochs: 40, batch_size: 128, lr: 0.01, warmup: 2, validate_every: 10}
deploy: {use: onnxruntime}

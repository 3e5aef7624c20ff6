# MLCKD's ResNet-50 to ResNet-18 on STL-10, with its 100,000 unlabelled images. It needs a GPU, and has not been run.
# First pretrain the teacher:  kdkit run simclr_stl10 --out runs/simclr-stl10
extends: simclr_stl10
name: mlckd-stl10
task: {weight: 0}
teachers:
  r50:
    use: run
    path: runs/simclr-stl10
    head: {branches: 3}
    train:  # stage 1
      {freeze: backbone, epochs: 50, batch_size: 256, optimizer: sgd, lr: 0.06, weight_decay: 0.0005, warmup: 10,
       validate_every: 50}
student: {model: resnet18, head: {branches: 3}}
features: {use: mlckd, temperature: 0.5}  # stage 2
deploy: [{use: onnxruntime}, {use: tensorrt, target: jetson-nano, precision: fp16}]

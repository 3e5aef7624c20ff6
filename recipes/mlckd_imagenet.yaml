# MLCKD's ResNet-50 to ResNet-18 on ImageNet. It needs several GPUs (train.devices), and has not been run.
extends: mlckd_stl10
name: mlckd-imagenet
data:
  use: images
  path: data/imagenet
  size: 224
  centre_crop: 0.875
  validation_share: 0.01
  hint: ILSVRC2012, as train/<class>/*.JPEG and val/<class>/*.JPEG. It is at https://image-net.org.
task: {temperature: 0.1}
teachers:
  # Any ResNet-50 that was pretrained without labels. A checkpoint without `fc` gets a projection head in stage 1.
  r50:
    use: timm
    model: resnet50
    checkpoint: weights/resnet50_contrastive.safetensors
    head: {branches: 3}
    train:
      {freeze: backbone, epochs: 50, batch_size: 256, optimizer: sgd, lr: 0.06, weight_decay: 0.0005, warmup: 10,
       validate_every: 50}
features: {temperature: 0.1}

# Three unlike pretrained teachers into a 1.2 M-parameter ResNet. They have seen ImageNet, which STL-10 was drawn from.
data: {use: images, path: data/stl10.tar, augment: {mixup: 0.25, cutmix: 0.25}}
teachers:
  r50: {use: timm, model: resnet50.a1_in1k, input: {size: 96}, train: &probe {freeze: backbone, epochs: 20, views: 2}}
  r18: {use: timm, model: resnet18.a1_in1k, input: {size: 96}, train: *probe}
  dino: {use: huggingface, model: facebook/dinov2-small, input: {size: 98}, train: *probe}
student: {use: resnet, width: 32}
logits: {use: aver, temperature: 4}
features: {use: static_average, weight: 10}
train: {epochs: 60, validate_every: 5}
baseline: true
deploy: {use: onnxruntime}

# Mutual learning: classifiers that start from nothing and teach each other. It has been checked, not trained.
name: mutual-stl10
data: {use: images, path: data/stl10.tar}
teachers:
  twin: {use: resnet, width: 32, online: true}
  wide: {use: resnet, width: 48, online: true}
student: {use: resnet, width: 32}
logits: {use: mutual}
train: {epochs: 60, validate_every: 5}
baseline: true
deploy: {use: onnxruntime}

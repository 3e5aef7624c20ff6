# SimCLR: pretrains mlckd_stl10's teacher or, with student.model=resnet18, is its baseline. It has not been run.
name: simclr-stl10
data: {use: torchvision, dataset: STL10, root: data, unlabelled: true, augment: simclr}  # data.download=true fetches it
task: {use: contrastive, temperature: 0.5}
student: {use: timm, model: resnet50}
train: {epochs: 200, batch_size: 256, optimizer: sgd, lr: 0.06, weight_decay: 0.0005, warmup: 10, validate_every: 20}

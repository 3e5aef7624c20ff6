# MAG-KD as published: AUTSL's 226 signs, three full-width teachers, Student-M. It needs a GPU.
# This recipe has been checked on stand-in data, but never trained on AUTSL itself.
name: magkd-autsl
seed: 0
data:
  use: keypoints
  path: data/autsl
  layout: sign27
  # Departure: SL-GCN's authors loop clips to 150 frames, train on 100-frame crops and keep pixels. Here a clip is
  # resampled to 64 frames and measured in shoulder widths, and its third channel is presence, not confidence.
  frames: 64
  # Departure: they only crop, mirror and shift. kdkit's default views also warp, turn, scale, jitter and drop.
  hint: >
    AUTSL (Sincan and Keles, IEEE Access 2020) is distributed as videos by Ankara University, at
    https://cvml.ankara.edu.tr/datasets/, and as keypoints by SAM-SLR, at https://github.com/jackyjsy/CVPR21Chal-SLR.
    Put SAM-SLR's processed folder, or a COCO-WholeBody array for each video, in data/autsl or data.path=FOLDER,
    beside AUTSL's label CSVs. docs/clips.md has the steps. To try kdkit without data: kdkit run quickstart
teachers:
  # Departure: how the teachers were trained is not published, so all three get SL-GCN's official schedule.
  ctr:
    use: ctrgcn
    train: &teacher_schedule
      epochs: 250
      batch_size: 64
      optimizer: sgd
      lr: 0.1
      weight_decay: 0.0001
      warmup: 20
      schedule: step
      milestones: [150, 200]
      clip: null
  sl: {use: slgcn, train: *teacher_schedule}
  td: {use: tdgcn, train: *teacher_schedule}
# Departure: the student's layers are not published. These are ours, at the same 0.48 M parameters, and they read
# hand-relative offsets and motion beside the joints.
student: {use: stagcn, size: m}
# Departures from the sample code: weights apply to each sample, the term is scaled by the squared temperature, and
# the gate is regularised (with gate_regulariser: 0, as published, it collapses). See docs/magkd.md.
logits: {use: mag, temperature: 4, weight: 1}
features: {use: static_average, weight: 1}
train:
  epochs: 150
  batch_size: 64
  optimizer: sgd
  lr: 0.1
  weight_decay: 0.0001
  warmup: 0
  schedule: step
  milestones: [60, 90, 120]
  clip: 5      # Departure: none is published. It guards the first steps at this rate.
  views: auto  # Departure: the teachers' outputs are stored for a set of views. `live` is the published loop.
baseline: true
deploy:
  - {use: onnxruntime}
  - {use: tensorrt, target: jetson-nano, precision: fp16}

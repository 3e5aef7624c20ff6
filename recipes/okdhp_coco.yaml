# OKDHP as published on COCO. It needs a GPU, and has not been run. For a detector's boxes: data.boxes=FILE.json
extends: okdhp_mpii
name: okdhp-coco
data:
  path: data/coco
  annotations: {train: annotations/person_keypoints_train2017.json, val: annotations/person_keypoints_val2017.json}
  size: [256, 192]
  augment: {scale: 0.3, rotate: 40}
  hint: A folder with train2017/, val2017/ and annotations/, from https://cocodataset.org.

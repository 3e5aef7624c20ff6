# The most accurate student under 0.5 M parameters that we found for WLASL-300's hands, on validation data.
extends: magkd_hands.yaml
name: best
student:
  use: signconv
  size: m
  dropout: 0.3
  input: {noise: 0.1}  # the teachers see the same views without it, so they show what lies under the noise
logits: {use: aver, temperature: 4}
train: {epochs: 300, lr: 0.005, weight_decay: 0.25, keep: last, views: 75, validate_every: 10}

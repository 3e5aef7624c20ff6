# FPD (Zhang et al., CVPR 2019): offline distillation from a frozen, larger hourglass. It has been checked, not trained.
extends: okdhp_lsp
name: fpd-lsp
task: {weight: 0.5}
teachers:
  b2: null
  b3: null
  large:
    use: hourglass
    stacks: 4
    width: 128
    depth: 3
    train: {epochs: 60, batch_size: 16, lr: 0.01, weight_decay: 0.01, warmup: 1, validate_every: 5}
logits: {use: aver, weight: 0.5}  # on heatmaps its divergence is the mean squared error

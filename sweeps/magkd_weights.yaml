# The paper's grid of weights for the logit and the feature term, and a feature weight that decays.
recipe: magkd_autsl
variants:
  0.5 and 1: {logits.weight: 0.5}
  1 and 0.5: {features.weight: 0.5}
  1 and 1: {}
  2 and 1: {logits.weight: 2}
  1 and decaying: {features.weight: {start: 2, end: 0.5}}

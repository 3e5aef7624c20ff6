# The best recipe, against the same student alone with the same noise and epochs.
recipe: signs_best
baseline: alone
robustness: true
variants:
  alone: {teachers: null, logits: null, features: null}
  distilled: {}

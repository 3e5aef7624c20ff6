# The paper finds 1 and 10 both worse than 4.
recipe: magkd_autsl
grid:
  logits.temperature: [1, 4, 10]

"""The one training loop. A teacher, the baseline and the student all go through `fit`."""

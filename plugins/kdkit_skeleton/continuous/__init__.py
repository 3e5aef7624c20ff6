"""Continuous signing: sentences of glosses, learned with CTC."""

SEQUENCES = "sequences"
"""The task's kind."""

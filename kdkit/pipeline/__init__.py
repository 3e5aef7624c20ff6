"""The stages of a run. `flow` puts them in order."""

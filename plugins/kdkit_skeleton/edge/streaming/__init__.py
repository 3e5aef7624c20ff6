"""Signs from frames as they arrive."""

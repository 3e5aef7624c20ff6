"""Users' Python files: importing them, and telling when what they do may have changed."""

"""Finished stages, kept under a hash of everything that went into them."""

"""The layouts in which people keep images and their labels."""

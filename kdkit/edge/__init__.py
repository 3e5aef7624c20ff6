"""The runtime of a bundle, where it is the package `kdkit_runtime`. It needs Python 3.6, NumPy 1.13 and a backend.

Nothing is imported here, so that `doctor` can run on a board whose NumPy is missing or broken.
"""

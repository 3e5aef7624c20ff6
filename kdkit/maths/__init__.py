"""Maths that plugins share."""

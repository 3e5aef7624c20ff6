"""Decoders that run on the device."""

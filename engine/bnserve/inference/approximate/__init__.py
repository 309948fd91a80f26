"""Sampled inference, for networks that are too dense for a junction tree."""

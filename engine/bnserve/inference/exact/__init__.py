"""Exact inference on one network, by a junction tree."""

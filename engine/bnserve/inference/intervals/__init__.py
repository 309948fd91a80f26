"""Credible intervals: how far an answer could be from the truth, as the training rows were only a sample."""

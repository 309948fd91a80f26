"""Influence diagrams: the best policies, what information is worth, and what would change a choice."""

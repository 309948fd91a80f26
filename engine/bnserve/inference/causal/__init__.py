"""Interventions: what a graph can tell of setting a node, and the model in which it is set."""

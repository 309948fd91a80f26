"""The default learner for a number."""

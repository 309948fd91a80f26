"""The default learner: many networks on their own bins, and small ones that correct what those miss."""

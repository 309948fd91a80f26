"""The values that every other part shares: a model, its networks and columns, options, notices and limits."""

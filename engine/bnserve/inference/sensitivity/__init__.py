"""How an answer depends on the entries of a network's tables."""

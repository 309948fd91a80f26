"""The class posterior of many rows at once, from flat log tables, and the decision that follows."""

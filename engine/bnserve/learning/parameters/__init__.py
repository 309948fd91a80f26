"""States and parent sets to probability tables."""

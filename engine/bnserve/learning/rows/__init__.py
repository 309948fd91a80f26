"""Which rows a model learns from, with their weights, groups and times: given, or found in the table."""

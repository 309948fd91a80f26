"""What a cell means: text as a number, a date or a gap, one cell or a whole column at a time."""

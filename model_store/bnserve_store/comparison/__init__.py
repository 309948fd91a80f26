"""How a challenger is set against the champion: on which rows, and by which test."""

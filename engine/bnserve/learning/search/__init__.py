"""What the searches for a graph share: scores, moves, constraints and limits of width."""

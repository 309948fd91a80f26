"""What training adds to a fitted model: its decision rule, what it keeps of its rows, and warnings."""

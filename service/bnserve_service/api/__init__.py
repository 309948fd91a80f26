"""What every route stands on: who may call it, its fields, its answer and errors, and its description."""

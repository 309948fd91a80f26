"""One module for each kind of question that a user can ask of a model."""

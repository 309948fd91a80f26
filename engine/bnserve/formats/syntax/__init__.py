"""The pieces that the languages share: statements, names, numbers and XML."""

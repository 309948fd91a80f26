"""The posterior of a number under the default model."""

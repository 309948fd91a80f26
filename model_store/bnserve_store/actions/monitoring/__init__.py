"""What is done with a model's traffic once it is counted or logged."""

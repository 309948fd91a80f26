"""In prediction: reads rows as a model's states, by the rules that training settled."""

"""Which checkpoint of a training run to keep, and what became of the model on the way."""

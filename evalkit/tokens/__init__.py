"""What a language costs in a model's tokens."""

"""`evalkit prompts`: a model writes prompt sets for a language."""

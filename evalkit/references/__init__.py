"""Evidence that needs no judge: how close replies are to the references, and how likely a model finds those."""

"""Finding test items in a training corpus."""

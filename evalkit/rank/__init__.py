"""Pairs and ratings from votes that were recorded elsewhere."""

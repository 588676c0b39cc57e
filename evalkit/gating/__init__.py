"""Passing or failing quants against their reference."""

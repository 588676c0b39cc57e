"""Blind votes from people."""

"""Markdown, numbers, tables and charts, for any feature. Pure code."""

"""lm-eval's tasks, and bits per byte on the user's text."""

"""The study, its prompts and its rubrics, as validated and frozen types."""

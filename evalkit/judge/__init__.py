"""Blind scores and verdicts. What a judge is shown (cases, prompts, controls) never holds an arm's name."""

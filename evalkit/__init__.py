"""Blind LLM-as-judge evaluation. `evalkit.run(study)` does from Python what `evalkit run` does."""

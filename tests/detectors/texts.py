"""Sentences that several tests use."""

WELSH = "Mae'r tywydd yn braf iawn heddiw, ac mae'r plant yn chwarae yn yr ardd."


ENGLISH = "The weather is very fine today, and the children are playing in the garden."

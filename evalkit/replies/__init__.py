"""Every arm's replies, and what can be said of them without a judge."""

"""A whole run: the features' calls, records and figures, put together."""

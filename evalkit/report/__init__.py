"""The features' sections, put together as a report, a model card and a page of replies."""

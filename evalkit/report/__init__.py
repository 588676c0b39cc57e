"""From a summary to Markdown, plots, pages and model cards."""

"""Pure statistics. docs/statistics.md gives each method."""

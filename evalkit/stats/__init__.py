"""Pure statistics. docs/statistics.md gives each method.

Only scipy.special is used: importing scipy.stats takes longer than rebuilding a report.
"""

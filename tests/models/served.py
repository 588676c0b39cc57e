"""Shared by the tests of models behind an address."""

JUDGES = ["gpt-6.2-sol", "claude-opus-5-6"]


def wins(summary):
    return summary["sets"]["single"]["pairs"][0]["wins"]

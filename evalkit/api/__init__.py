"""The public Python functions, which the command line calls too. docs/python.md describes them."""

from evalkit.api.checking import check, gate
from evalkit.api.comparing import compare
from evalkit.api.publishing import publish, verify
from evalkit.api.results import Results
from evalkit.api.studies import card, dry_run, plan, rebuild, run
from evalkit.api.writing import plan_prompts, write_prompts

__all__ = [
    "Results",
    "card",
    "check",
    "compare",
    "dry_run",
    "gate",
    "plan",
    "plan_prompts",
    "publish",
    "rebuild",
    "run",
    "verify",
    "write_prompts",
]

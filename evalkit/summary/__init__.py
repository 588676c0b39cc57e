"""From records to estimates: every figure in a report, as plain JSON. docs/formats.md lists the keys."""

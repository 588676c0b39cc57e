"""Jobs on files that need no study and no store."""

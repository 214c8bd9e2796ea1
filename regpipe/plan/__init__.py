"""Stage 1: which files, which columns, which terms, and what an earlier run has already read."""

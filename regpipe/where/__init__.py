"""The `where` option: SQL conditions, parsed and never run as code."""

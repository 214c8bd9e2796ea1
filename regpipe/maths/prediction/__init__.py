"""A fitted model, applied to new rows."""

"""Finding and reading the input, as writers really leave it."""

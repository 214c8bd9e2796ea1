"""The formula language. A formula is parsed, never evaluated as Python."""

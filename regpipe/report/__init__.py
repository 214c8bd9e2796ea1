"""A run as people read it: a printed table, a verdict in plain words, and a web page."""

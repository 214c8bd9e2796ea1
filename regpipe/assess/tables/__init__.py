"""A module for each table in `store.tables.SCHEMAS`, under the table's name.

Its `build(assessment)` returns the table; or None, if the run has none; or a `partial` that makes it on first use.
"""

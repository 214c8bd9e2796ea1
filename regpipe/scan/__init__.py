"""Stage 2: a dask graph streams batches into a reducer, and merges its states as a tree."""

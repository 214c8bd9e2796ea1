"""Stage 2: a dask graph streams batches into statistics, and merges them as a tree."""

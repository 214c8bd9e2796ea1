"""The mathematics, on NumPy arrays alone: no Arrow, no dask, no I/O."""

"""Stage 4: the regret, the drift flags and the tables of a run, all from the statistics."""

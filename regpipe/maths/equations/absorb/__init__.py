"""Absorbed effects, from sums alone. D stands for the indicators of all their levels."""

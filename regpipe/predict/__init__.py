"""Scoring data of any size with a fitted model."""

"""Data with a known β, and Monte Carlo studies on it."""

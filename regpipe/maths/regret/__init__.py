"""Regret: the accuracy that a model gives away. docs/regret.md defines each kind."""

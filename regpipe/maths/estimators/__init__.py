"""Estimators other than least squares. Each turns a stack of moments into coefficients by position."""

"""Distributions of (x, y) whose Σ and β are known. None has an intercept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regpipe.maths.arrays import Array

SPARSE_SHARE = 0.01


@dataclass(frozen=True)
class Population:
    design: str
    terms: int
    correlation: float = 0.0
    noise: float = 1.0

    @cached_property
    def beta(self) -> Array:
        """Falling in size and alternating in sign. For `signs`, |βᵀx| must stay under one; otherwise ‖β‖ = 1."""
        shape = (-1.0) ** np.arange(self.terms) / np.arange(1, self.terms + 1)
        return 0.9 * shape / np.abs(shape).sum() if self.design == "signs" else shape / np.linalg.norm(shape)

    @cached_property
    def sigma(self) -> Array:
        index = np.arange(self.terms)
        return self.correlation ** np.abs(index[:, None] - index)

    def draw(self, random: np.random.Generator, rows: int) -> Array:
        """The columns x1, x2, … and then y, as the rows of an array."""
        values = np.empty((self.terms + 1, rows))
        x, y = values[:-1], values[-1]
        if self.design == "gaussian":
            random.standard_normal(out=values)
            for j in range(1, self.terms) if self.correlation else ():
                x[j] = self.correlation * x[j - 1] + np.sqrt(1 - self.correlation**2) * x[j]
            y[:] = self.beta @ x + self.noise * y
            return values
        x[:] = 2 * random.integers(2, size=x.shape, dtype=np.int8) - 1
        if self.design == "signs":
            y[:] = np.where(random.random(rows) < (1 + self.beta @ x) / 2, 1, -1)
        else:
            x *= (random.random(x.shape) < SPARSE_SHARE) / np.sqrt(SPARSE_SHARE)
            y[:] = self.beta @ x
        return values

    @property
    def largest_response(self) -> float:
        """B = max|y|."""
        return {"signs": 1.0, "sparse": float(np.abs(self.beta).sum() / np.sqrt(SPARSE_SHARE))}.get(self.design, np.inf)

    def expected_regret(self, estimator: str, n: int) -> float:
        """The closed form, or NaN where none is known."""
        p, size = self.terms, float(self.beta @ self.beta)
        if estimator == "ols" and self.design == "gaussian" and n > p + 1:
            return self.noise**2 * p / (n - p - 1)
        if self.design == "signs" and estimator != "ols":  # Σ̂ᵢᵢ is exactly one, so the two shortcuts agree
            return (p - size) / n
        if estimator == "orthonormal" and self.design == "sparse":
            return (1 / SPARSE_SHARE + p - 2) * size / n
        if estimator == "orthonormal" and not self.correlation:
            return (p * self.noise**2 + (p + 1) * size) / n
        return np.nan

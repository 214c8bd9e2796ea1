"""Arithmetic to about 32 digits, on pairs of a float64 and its remainder."""

from fractions import Fraction

import numpy as np

from regpipe.maths.arrays import Array

type Pair = tuple[Array, Array]


def pair_of(value: Fraction) -> Pair:
    return np.array(float(value)), np.array(float(value - Fraction(float(value))))


def add(left: Pair, right: Pair) -> Pair:
    total, error = _two_sum(left[0], right[0])
    return _two_sum(total, error + (left[1] + right[1]))


def negate(value: Pair) -> Pair:
    return -value[0], -value[1]


def subtract(left: Pair, right: Pair) -> Pair:
    return add(left, negate(right))


def multiply(left: Pair, right: Pair) -> Pair:
    """Dekker's product."""
    (a, b), (c, d), product = _halves(left[0]), _halves(right[0]), left[0] * right[0]
    error = (a * c - product) + a * d + b * c + b * d
    return _two_sum(product, error + (left[0] * right[1] + left[1] * right[0]))


def divide(left: Pair, right: Pair) -> Pair:
    quotient = left[0] / right[0]
    return _two_sum(quotient, subtract(left, multiply((quotient, np.zeros(())), right))[0] / right[0])


def without_noise(value: Pair, size: Array) -> Pair:
    """Zero where a sum of terms of this size has cancelled to the last digits, as 0.3 - 0.1 - 0.2 does."""
    kept = ~(np.abs(value[0]) < 2.0**-100 * size)
    return value[0] * kept, value[1] * kept


def _two_sum(left: Array, right: Array) -> Pair:
    """Knuth's: the rounded sum, and exactly what the rounding took."""
    total = left + right
    part = total - left
    return total, (left - (total - part)) + (right - part)


def _halves(value: Array) -> Pair:
    scaled = value * (2**27 + 1)
    head = scaled - (scaled - value)
    return head, value - head

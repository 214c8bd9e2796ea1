"""A known Σ, and a known β with it: the `second_moment` and `truth` options."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from regpipe.convert import to_numpy
from regpipe.data.location import Location
from regpipe.errors import DataError, JobError
from regpipe.maths.arrays import Array

TRUTH_FILE = "_truth.parquet"


@dataclass(frozen=True)
class Known:
    option: str
    terms: list[str] | None  # none for an array, which is in term order
    second_moment: Array
    coefficients: Array | None = None

    def positions(self, terms: list[str]) -> list[int]:
        if self.terms is None:
            if len(terms) != len(self.second_moment):
                size = len(self.second_moment)
                raise JobError(
                    f"`{self.option}` is {size} × {size}, but the model has {len(terms)} terms. Give one row for each."
                )
            return list(range(len(terms)))
        index = {term: position for position, term in enumerate(self.terms)}
        if absent := [term for term in terms if term not in index]:
            raise JobError(f"`{self.option}` says nothing of the term {absent[0]!r}. It needs every term of the model.")
        return [index[term] for term in terms]

    def matrix_for(self, terms: list[str]) -> Array:
        positions = self.positions(terms)
        matrix = self.second_moment[np.ix_(positions, positions)]
        scale = np.sqrt(np.abs(np.diagonal(matrix)))
        if not scale.all() or np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] <= 1e-14:
            raise JobError(f"`{self.option}` is not positive definite over the model's terms, so it is no E[xxᵀ].")
        return matrix


def read_known(option: str, value: str | list[list[float]] | None) -> Known | None:
    if value is None:
        return None
    if not isinstance(value, str):
        if any(len(row) != len(value) for row in value):
            raise JobError(f"`{option}` must be a square matrix.")
        return Known(option, None, _checked(option, np.array(value)))
    place = Location.parse(value)
    data = (place if place.info().is_file else place / TRUTH_FILE).read()
    needed = ["term_i", "term_j", "value"] + ["coefficient"] * (option == "truth")
    try:
        table = pq.ParquetFile(pa.BufferReader(data or b"")).read()
        rows, columns = (table[name].cast(pa.string()).to_pylist() for name in needed[:2])
        values, *coefficients = (to_numpy(table[name].cast(pa.float64())) for name in needed[2:])
    except pa.ArrowException, OSError, KeyError:
        raise DataError(f"`{option}`, {place}, is not a Parquet file with the columns {', '.join(needed)}.") from None
    index = {term: position for position, term in enumerate(dict.fromkeys(rows + columns))}
    i, j = (np.array([index[term] for term in terms], int) for terms in (rows, columns))
    matrix, beta = np.zeros((len(index), len(index))), np.zeros(len(index))
    matrix[j, i] = values  # one triangle is enough
    matrix[i, j] = values
    for column in coefficients:
        beta[i[i == j]] = column[i == j]
    return Known(option, list(index), _checked(option, matrix), beta)


def _checked(option: str, matrix: Array) -> Array:
    tolerance = 1e-14 * np.abs(matrix).max(initial=0)
    if not np.isfinite(matrix).all() or not np.allclose(matrix, matrix.T, rtol=1e-9, atol=tolerance):
        raise JobError(f"`{option}` must be symmetric, with no missing or infinite entry.")
    return matrix

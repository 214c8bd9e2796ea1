"""`kernels.add_by_bincount` as one compiled pass, for large jobs. Importing this module loads numba."""

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.jit import compiled


@compiled
def add_by_loop(
    cell: Array, matrix: Array, columns: Array, weights: Array, centred: bool, count: Array, origin: Array, sums: Array
) -> None:
    width = len(columns)
    offsets = np.ones(width + 1)
    for row in range(len(cell)):
        at = np.uint64(cell[row])  # unsigned, so that numba does not test for an index from the end
        if centred and count[at] == 0:
            for j in range(width):
                origin[at, j] = matrix[np.uint64(columns[j]), row]
        count[at] += 1
        weight = weights[row] if len(weights) else 1.0
        sums[at, 0, 0] += weight
        for j in range(width):
            offsets[j + 1] = matrix[np.uint64(columns[j]), row] - origin[at, j]
            sums[at, 0, j + 1] += weight * offsets[j + 1]
        for lead in range(1, sums.shape[1]):
            scaled = weight * offsets[lead]
            for other in range(lead, width + 1):
                sums[at, np.uint64(lead), np.uint64(other)] += scaled * offsets[np.uint64(other)]

"""Better coordinates for data that is nearly collinear or nearly perfectly fitted.

Sums of products square the condition number. So after a scan that shows it to be large, the next scan replaces each
plain column by its residual on the terms before it. That spans the same model, and the sums lose nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from regpipe.maths.arrays import Array
from regpipe.maths.frame import Frame
from regpipe.maths.linear import Linear, shifted
from regpipe.maths.rows import Rows

_NEAR = 1000  # standard deviations


@dataclass(frozen=True, eq=False)
class Basis:
    shift: Array  # groups × numeric columns
    residuals: Linear  # of the shifted columns; one output for each plain column

    def __call__(self, rows: Rows) -> Rows:
        frame = self.residuals.frame
        values = self.residuals(shifted(frame, rows, self.shift))
        if (new := frame.group_of(rows.keys(frame.layout.by)) < 0).any():
            values = np.where(new, rows.matrix[: len(values)], values)
        return replace(rows, columns=[*values, *rows.columns[len(values) :]])

    def suits(self, frame: Frame) -> bool:
        """Whether the residuals are combinations of this frame's columns. A new reference level ends that."""
        return frame.reference_labels() == self.residuals.frame.reference_labels()

    def is_near(self, frame: Frame, mean: Array, variance: Array) -> bool:
        """Whether the shift still lies among the data. Subtracting a distant one would round the values away."""
        group, mean = self.residuals.frame.group_of(frame.groups), mean[:, frame.plain]
        shift = self.shift[group, : len(frame.plain)]
        far = np.abs(shift - mean) > _NEAR * np.sqrt(variance[:, frame.plain]) + 1e-9 * np.abs(mean)
        return not (far & (shift != 0))[group >= 0].any()

    def matrix(self, frame: Frame) -> Array:
        """The new columns in terms of the frame's own: unit upper triangular, for each group."""
        shift = self.shift[self.residuals.frame.group_of(frame.groups)]
        residuals = self.residuals.coefficients_in(frame)
        residuals -= frame.shifts(shift) @ residuals
        matrix = np.zeros((frame.group_count, frame.size, frame.size))
        matrix[:, :, frame.plain] = residuals
        matrix[:, np.arange(frame.size), np.arange(frame.size)] = 1
        return matrix

"""A row for each penalty that cross-validation tried."""

import numpy as np
import pyarrow as pa

from regpipe.assess.assessment import Assessment


def build(assessment: Assessment) -> pa.Table | None:
    if not (path := assessment.estimate.path):
        return None
    penalties, groups, _ = path.loss.shape
    columns = {
        "penalty": path.penalty,
        "loss": path.loss,
        "loss_std_error": path.loss_error,
        "nonzero": path.nonzero,
        "chosen": np.arange(penalties)[:, None, None] == path.best,
    }
    by_group = {name: values.swapaxes(0, 1) for name, values in columns.items()}
    return assessment.tabulator.table("path", (groups, penalties), by_group)

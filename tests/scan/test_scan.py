import numpy as np
import pandas as pd
import pytest

import regpipe
from regpipe.data import survey
from tests.support import column, summary, tuned, write, write_split


def test_a_deleted_outlier_leaves_no_trace_in_a_refit(tmp_path, panel):
    job = {"data": write_split(tmp_path / "data", panel, 2), "formula": "y ~ x + z", "out": tmp_path / "out"}
    outlier = write(tmp_path / "data/outlier.parquet", panel.head(1).assign(x=1e20, z=1e20))
    assert summary(regpipe.fit(**job))["passes"] > 1
    outlier.unlink()
    assert column(regpipe.fit(**job)) == pytest.approx(column(regpipe.fit(panel, "y ~ x + z")), rel=1e-12)
    assert summary(regpipe.fit(**job))["files_read"] == 0


def test_cross_validation_goes_by_rows_when_few_partitions_have_any(tmp_path, panel):
    data = write_split(tmp_path / "data", panel.assign(k=np.arange(900) // 100), 9)
    fits = [regpipe.fit(data, "y ~ x + z", where="k = 4", estimator="ridge", out=tmp_path / "out") for _ in range(2)]
    alone = regpipe.fit(data / "part-4.parquet", "y ~ x + z", estimator="ridge")
    assert column(fits[0]) == column(fits[1]) == pytest.approx(column(alone))
    assert summary(fits[1])["files_read"] == 0


def test_a_file_that_goes_during_planning(tmp_path, panel, monkeypatch):
    data, read = write_split(tmp_path, panel, 3), survey.schema_and_rows
    monkeypatch.setattr(survey, "schema_and_rows", lambda file: (data / "part-0.parquet").unlink(True) or read(file))
    assert summary(regpipe.fit(data, "y ~ x"))["n"] == 600


def test_a_table_in_memory_keeps_the_stored_statistics_of_files(tmp_path, panel):
    job = {"formula": "y ~ x", "out": tmp_path / "out"}
    regpipe.fit(data := write_split(tmp_path / "data", panel, 3), **job)
    regpipe.fit(panel, **job)
    assert summary(regpipe.fit(data, **job))["files_reused"] == 3
    with pytest.raises(regpipe.JobError, match="`scheduler` does not apply"):
        regpipe.fit(panel, "y ~ x", scheduler="tcp://127.0.0.1:1")


@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"cluster": "firm"}])
def test_a_nan_in_a_late_batch_is_found(tmp_path, panel, options):
    columns = {name: panel[name].to_numpy().copy() for name in ("y", "x", "g", "firm")}
    columns["x"][777] = np.nan
    fit = tuned(batch_values=800, grouped_batch_values=800)(write(tmp_path / "a.parquet", columns), "y ~ x", **options)
    expected = regpipe.fit(panel.drop(777), "y ~ x", **options)
    pd.testing.assert_frame_equal(*(own.coefficients.to_pandas().iloc[:, 2:] for own in (fit, expected)))
    assert sum(fit.summary["n_dropped"].to_pylist()) == 1

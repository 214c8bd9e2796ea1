"""A new run does not depend on the tables of old ones."""

import pytest

import regpipe
from tests.report.runs import sample
from tests.support import regret, write


@pytest.mark.parametrize("age", [0, 1])
@pytest.mark.parametrize(("table", "removed"), [("regret", False), ("regret", True), ("summary", False)])
def test_unreadable_history_is_skipped(tmp_path, caplog, table, removed, age):
    def fit(day):
        write(tmp_path / "data" / f"day={day}" / "a.parquet", sample(day))
        return regpipe.fit(tmp_path / "data", "y ~ x", out=tmp_path / "out")

    run_ids = [fit(day).run_id for day in range(3)]
    lost = tmp_path / "out" / table / f"{run_ids[-1 - age]}.parquet"
    if removed:
        lost.unlink()
    else:
        lost.write_text("damaged")
    assert fit(3).run_id == regpipe.load(tmp_path / "out").run_id
    assert lost.name in caplog.text
    assert regret(fit(4), "previous")[0]["regret"] is not None

"""Arrow imports pandas, which is slow, for many everyday calls. `regpipe.convert` has the ways around them."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import command

# On failure, the stack shows which call imported pandas.
SCRIPT = """
import sys, traceback
sys.addaudithook(lambda event, details: event == "import" and details[0] == "pandas" and traceback.print_stack())
from regpipe.cli import main
main()
sys.exit("pandas" in sys.modules)
"""
CONDITION = (
    "x > -2.5 and k % 7 != 3 and g in ('a', 'é') and g not ilike 'z_%q' and g not like 'z' and (x < 9) is true "
    "and day >= '2024-01-02' and at < '2030-01-01 00:00+01:00' and at + interval 1 day > date '2020-01-01' "
    "and price > 0.05 and part < 3"
)
FITS = {
    "plain": ["y ~ x"],
    "categories": ["y ~ x + g + C(k) + flag + C(day) + C(at) + C(price) + C(part)"],
    "where": ["y ~ x + price", "--where", CONDITION],
    "by": ["y ~ x", "--by", "g", "flag"],
    "by time": ["y ~ x", "--by", "at"],
    "cluster": ["y ~ x", "--cluster", "k", "--weights", "price"],
    "absorbed": ["y ~ x | g + k"],
    "window": ["y ~ x", "--window", "3d", "--date-column", "day", "--as-of", "2024-01-05"],
    "lasso": ["y ~ x + g", "--estimator", "lasso"],
}


def run_without_pandas(*arguments):
    result = subprocess.run([sys.executable, "-c", SCRIPT, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files that are large enough for `where` to look at their statistics. The last one drifts."""
    folder, random, rows = tmp_path_factory.mktemp("data"), np.random.default_rng(0), 10_000
    for part in range(4):
        x, noise = random.normal(size=(2, rows))
        k, days, hours, cents = random.integers(5, size=(4, rows))
        columns = {
            "y": x + noise + 3 * (part == 3),
            "x": pa.array(x, mask=x > 3),
            "k": k,
            "g": random.choice(["a", "é", "c", None], rows),
            "flag": random.random(rows) < 0.5,
            "day": [date(2024, 1, 1 + day) for day in days],
            "at": pa.array(
                [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in hours.tolist()],
                pa.timestamp("ns", "UTC"),
            ),
            "price": [Decimal(f"1.0{cent}") for cent in cents],
        }
        (folder / f"part={part}").mkdir()
        pq.write_table(pa.table(columns), folder / f"part={part}" / "rows.parquet", row_group_size=rows // 2)
    return folder


@pytest.mark.parametrize("name", FITS)
def test_fit(data, tmp_path, name):
    run_without_pandas("fit", data, *FITS[name], "--out", tmp_path)


def test_a_refit_with_its_history_then_show_and_predict(data, tmp_path):
    out = tmp_path / "out"
    assert command("fit", data, "y ~ x + g", "--out", out).returncode == 0
    run_without_pandas("fit", data, "y ~ x + g", "--out", out)
    run_without_pandas("show", out)
    run_without_pandas("predict", out, data, "--out", tmp_path / "scored", "--intervals")


def test_simulate_and_fit_against_the_truth(tmp_path):
    run_without_pandas("simulate", tmp_path, "--rows", 1000, "--terms", 2)
    run_without_pandas("fit", tmp_path, "y ~ x1 + x2", "--truth", tmp_path)

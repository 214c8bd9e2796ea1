"""Small data sets on the line y = 1 + 2x."""

import pytest

import regpipe
from tests.support import column, summary, write

LINE = pytest.approx({"Intercept": 1, "x": 2})


def line(*xs, **others):
    return {"x": list(xs), "y": [1.0 + 2 * x for x in xs], **others}


def estimates(data, formula="y ~ x", **options):
    return column(regpipe.fit(data, formula, **options))


def count(data, formula="y ~ x", **options):
    return summary(regpipe.fit(data, formula, **options))["n"]


def refusal(data, formula="y ~ x", **options):
    with pytest.raises(regpipe.RegpipeError) as caught:
        regpipe.fit(data, formula, **options)
    return str(caught.value)


def lay_out(folder, files):
    """Parquet files at the given paths."""
    for name, data in files.items():
        write(folder / name, data)
    return folder

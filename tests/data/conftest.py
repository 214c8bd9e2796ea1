import pytest

from tests.support import write


@pytest.fixture(params=["forwards", "backwards"])
def files(request, tmp_path):
    """Writes tables as the files f0, f1, ..., which are then read in one order or in the other."""

    def write_all(*tables):
        for index, table in enumerate(tables):
            place = index if request.param == "forwards" else len(tables) - index
            write(tmp_path / "data" / f"{place}-f{index}.parquet", table)
        return tmp_path / "data"

    return write_all

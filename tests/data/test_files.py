import pyarrow.parquet as pq
import pytest

import regpipe
from regpipe.data.source import find_source
from regpipe.jobfile import read_job_file
from tests.data.support import LINE, count, estimates, lay_out, line, refusal
from tests.support import command, reference, write

WRONG = {"x": [1, 2], "y": [50.0, -50.0]}


def names(data):
    return [file.name for file in find_source(str(data)).files]


def test_what_writers_leave_behind_is_not_data(tmp_path):
    leftovers = ["_temporary/0/a.parquet", ".a.parquet.crc", "_metadata", "x.parquet.tmp", ".staging/a.parquet"]
    lay_out(tmp_path, {"a.parquet": line(1, 2, 3), **dict.fromkeys(leftovers, WRONG)})
    for name in ("_SUCCESS", "k=1_$folder$", "000001_0"):
        (tmp_path / name).touch()
    for name in ("README", "README.md", "notes2024", "a.csv", "plot.png"):
        (tmp_path / name).write_text("Some words")
    (tmp_path / "current").symlink_to("gone")
    assert estimates(tmp_path) == estimates(tmp_path / "*") == estimates(tmp_path / "**") == LINE


def test_other_names_for_parquet(tmp_path):
    found = ["000000_0", "20240131_101112_00001_abcde_bucket-0", "a.PARQUET", "b.parq", "c.parquet.gzip", "export"]
    assert names(lay_out(tmp_path, dict.fromkeys(found, line(1)))) == found


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.parquet", ["a.parquet"]),
        ("*/*.parquet", ["k=1/b.parquet", "k=2/c.parquet", "k=10/e.parquet"]),
        ("k=?", ["k=1/b.parquet", "k=2/c.parquet", "k=2/j=1/d.parquet"]),
        ("k=[!2]*/", ["k=1/b.parquet", "k=10/e.parquet"]),
        ("**/[ad].parquet", ["a.parquet", "k=2/j=1/d.parquet"]),
        ("**/j=1/**", ["k=2/j=1/d.parquet"]),
    ],
)
def test_globs(tmp_path, glob, expected):
    paths = ["a.parquet", "k=1/b.parquet", "k=2/c.parquet", "k=2/j=1/d.parquet", "k=10/e.parquet", "_k/f.parquet"]
    assert names(f"{lay_out(tmp_path, dict.fromkeys(paths, line(1)))}/{glob}") == expected


def test_brackets_in_a_folder_that_exists_are_no_glob(tmp_path):
    lay_out(tmp_path, {"sales [2024]/a.parquet": line(1, 2)})
    assert names(tmp_path / "sales [2024]") == ["a.parquet"]
    assert count(tmp_path / "sales [2024]" / "*.parquet") == 2


def test_a_file_that_is_reached_twice_counts_once(tmp_path):
    lay_out(tmp_path, {"a/1.parquet": line(1, 2), "a/2.parquet": line(3)})
    (tmp_path / "a" / "link.parquet").symlink_to("1.parquet")
    (tmp_path / "a" / "hard.parquet").hardlink_to(tmp_path / "a" / "2.parquet")
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    (tmp_path / "b").symlink_to("a")
    assert count(tmp_path) == count([tmp_path / "a" / "*.parquet", tmp_path / "*" / "1.*", tmp_path / "b"]) == 3


@pytest.mark.parametrize("name", ["0.parquet", "z.parquet", "000000_0"])
@pytest.mark.parametrize("kept", [slice(2), slice(100), slice(-1), slice(-200, None)], ids=str)
def test_a_truncated_file_is_named_and_nothing_is_published(tmp_path, name, kept):
    data = lay_out(tmp_path / "data", {"a.parquet": line(1, 2), name: line(3, 4)})
    (data / name).write_bytes((data / name).read_bytes()[kept])
    assert f"{data / name} is damaged" in refusal(data, out=tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.parquet"))


def test_a_file_of_no_bytes_or_a_dangling_link_is_named(tmp_path):
    lay_out(tmp_path, {"a.parquet": line(1, 2)})
    (tmp_path / "b.parquet").touch()
    assert "b.parquet is damaged" in refusal(tmp_path)
    (tmp_path / "c.parquet").symlink_to("gone")
    assert "c.parquet" in refusal(tmp_path)


def test_a_page_whose_checksum_fails_is_named(tmp_path):
    write(tmp_path / "a.parquet", line(1.0, 2.0))
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    path = write(tmp_path / "b.parquet", line(*map(float, range(500))), **options)
    damaged = bytearray(path.read_bytes())
    damaged[2000] ^= 1
    path.write_bytes(damaged)
    assert "b.parquet is damaged" in refusal(tmp_path)


def test_row_groups_count_for_more_than_the_footer():
    path = next(reference("parquet-testing").rglob("repeated_no_annotation.parquet"))
    assert (pq.read_metadata(path).num_rows, count(path, "id ~ 1")) == (0, 6)


def test_output_inside_the_data_is_never_read(tmp_path):
    lay_out(tmp_path, {"a.parquet": line(1, 2, 3)})
    for _ in range(2):
        assert count(tmp_path, out=tmp_path / "out") == 3
    regpipe.load(tmp_path / "out").predict(tmp_path / "a.parquet", out=tmp_path / "scored")
    assert count(tmp_path) == count(tmp_path / "**" / "*.parquet") == 3
    assert "lies in `out`" in refusal(tmp_path, out=tmp_path)


@pytest.mark.parametrize("data", ["", "a.csv", "*.csv"])
def test_a_csv_is_refused_with_a_way_to_convert_it(tmp_path, data):
    (tmp_path / "a.csv").write_text("x,y\n1,3\n")
    assert f"duckdb -c \"COPY (FROM '{tmp_path}/a.csv') TO" in refusal(tmp_path / data)


@pytest.mark.parametrize(
    ("data", "message"),
    [("", "holds no Parquet"), ("*.parquet", "holds no Parquet"), ("a", "no file or folder"), ("a/*", "no file or")],
)
def test_nothing_there(tmp_path, data, message):
    assert message in refusal(tmp_path / data)


def test_the_command_prints_one_message(tmp_path):
    (tmp_path / "a.parquet").write_text("x,y")
    result = command("fit", tmp_path, "y ~ x")
    assert result.returncode
    assert "a.parquet is damaged" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_job_file_from_windows(tmp_path):
    text = 'data = "data"\nformula = """\ny ~\n  x\n"""\nwhere = """x > 0\nAND x < 9"""\n'
    (tmp_path / "job.toml").write_text(text)
    clean = read_job_file(tmp_path / "job.toml")
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_job_file(tmp_path / "job.toml") == clean
    write(tmp_path / "data" / "a.parquet", line(1, 2, 3))
    assert estimates(clean.job.data, clean.job.formula.replace("\n", "\r\n"), where=clean.job.where) == LINE

import io
import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import regpipe
from regpipe.data.files import add_etags, require_unchanged
from regpipe.data.source import find_source
from regpipe.errors import DataChangedError
from tests.data.support import LINE, count, estimates, line, refusal
from tests.support import column, summary


def put(bucket, key, data):
    pq.write_table(pa.table(data), body := io.BytesIO())
    bucket.client.put_object(Bucket=bucket.name, Key=key, Body=body.getvalue())


@pytest.fixture
def data(bucket):
    put(bucket, "data/city=New%20York/a.parquet", line(1, 2))
    put(bucket, "data/city=Oslo/b c+.parquet", line(3, 4, 5))
    put(bucket, "data/_temporary/a.parquet", {"x": [1], "y": [0]})
    put(bucket, "data2/a.parquet", {"x": [1], "y": [0]})
    for marker in ("data/", "data/_SUCCESS", "data/city=Oslo_$folder$"):
        bucket.client.put_object(Bucket=bucket.name, Key=marker, Body=b"")
    return f"{bucket.url}/data"


def test_folders_files_and_globs(data):
    assert (estimates(data), count(f"{data}/")) == (LINE, 5)
    assert count(data, where="city = 'New York'") == count(f"{data}/*/?.parquet") == 2
    assert count(f"{data}/city=Oslo/b c+.parquet") == 3
    assert count([f"{data}/**/*.parquet", f"{data}/city=O*"]) == 5


def test_an_endpoint_in_the_url(data, s3_server):
    assert count(f"{data}/*/?.parquet?region=us-east-1&endpoint_override={s3_server}") == 2


def test_a_refit_reads_only_what_is_new_and_no_credential_gets_out(data, bucket, caplog, capfd):
    caplog.set_level(logging.DEBUG, "regpipe")
    regpipe.fit(data, "y ~ x", out=f"{data}/out")
    put(bucket, "data/city=Rome/a.parquet", line(6))
    fit = regpipe.fit(data, "y ~ x", out=f"{data}/out")
    assert [summary(fit)[name] for name in ("n", "files_read", "files_reused")] == [6, 1, 2]
    assert column(regpipe.load(f"{data}/out")) == LINE
    seen = [str(fit), caplog.text, *capfd.readouterr(), refusal(data, "y ~ z")]
    for entry in bucket.client.list_objects_v2(Bucket=bucket.name, Prefix="data/out/")["Contents"]:
        body = bucket.client.get_object(Bucket=bucket.name, Key=entry["Key"])["Body"].read()
        seen.append(str(pq.read_table(io.BytesIO(body)).to_pylist() if entry["Key"].endswith(".parquet") else body))
    assert len(seen) > 12
    assert not [text for text in seen if "test-secret-value" in text or "test-key-id" in text]


@pytest.mark.parametrize("url", ["s3://id:hush/hush@{}/data", "s3://{}/data?secret_key=hush&access_key=id"])
def test_credentials_in_a_url_are_refused_unseen(bucket, url):
    assert "hush" not in refusal(url.format(bucket.name))


def test_more_keys_than_one_page_of_a_listing(bucket):
    pq.write_table(pa.table(line(1, 2)), body := io.BytesIO())
    for k in range(1003):
        bucket.client.put_object(Bucket=bucket.name, Key=f"data/k={k:04}/a.parquet", Body=body.getvalue())
    assert len(find_source(f"{bucket.url}/data").files) == 1003
    assert count(f"{bucket.url}/data", where="k < 2 OR k >= 1000") == 10


@pytest.mark.parametrize("values", [(1, 2, 3), (2, 1)], ids=["another size", "the same size"])
def test_a_rewrite_shows_whatever_the_precision_of_times(data, bucket, values):
    files = find_source(data).files
    add_etags(files if len(values) == 2 else [])
    require_unchanged(files)
    put(bucket, "data/city=New%20York/a.parquet", line(*values))
    with pytest.raises(DataChangedError, match="York"):
        require_unchanged(files)


def test_a_time_that_moves_is_a_change(data):
    file = find_source(data).files[0]
    size, time = map(int, file.stamp.split())
    file.stamp = f"{size} {time - 10**9}"
    with pytest.raises(DataChangedError):
        require_unchanged([file])


def test_what_is_not_there(bucket):
    assert "no file or folder" in refusal(f"{bucket.url}/data")
    assert f"{bucket.url}-not" in refusal(f"{bucket.url}-not/data")


def test_a_transient_error_is_retried(data, proxy):
    statuses = [503] * 4
    proxy.fail = lambda request: (
        request.command == "GET" and "a.parquet" in request.path and statuses and statuses.pop()
    )
    assert (estimates(data), statuses) == (LINE, [])


def test_a_refusal_by_the_store_is_not_called_damage(data, proxy):
    proxy.fail = lambda request: "a.parquet" in request.path and 403
    assert "a.parquet" in (message := refusal(data))
    assert "your access" in message


def test_access_to_the_data_alone_is_enough(data, proxy):
    proxy.fail = lambda request: "data" not in request.path.replace("metadata", "") and 403
    assert count(data) == 5


def test_a_delta_table(bucket, tmp_path):
    write_deltalake(tmp_path, pa.table({"x": [1], "y": [9.0], "k": ["a b"]}), partition_by=["k"])
    write_deltalake(tmp_path, pa.table(line(1, 2, 3, k=["a b", "c", "c"])), partition_by=["k"], mode="overwrite")
    for path in tmp_path.rglob("*.*"):
        bucket.client.put_object(Bucket=bucket.name, Key=f"t/{path.relative_to(tmp_path)}", Body=path.read_bytes())
    assert (estimates(f"{bucket.url}/t"), count(f"{bucket.url}/t/k=a%20b/*.parquet")) == (LINE, 1)

"""Real worker processes on 127.0.0.1."""

import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_client, worker_client

import regpipe
from tests.support import FLIGHTS, column, free_port, tuned, wait_until, write_split

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as running:
        yield running


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return regpipe.simulate(tmp_path_factory.mktemp("cluster") / "data", rows=1_500_000, terms=3, partitions=12)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    random = np.random.default_rng(0)
    x1, x2, noise = random.normal(size=(3, 24_000))
    k, j = random.integers(20, size=(2, 24_000))
    frame = pd.DataFrame({"y": x1 - x2 + k + noise, "x1": x1, "x2": x2, "k": k, "j": j})
    return write_split(tmp_path_factory.mktemp("labelled"), frame, 24)


def tasks_run(cluster):
    with Client(cluster, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("arr_delay ~ dep_delay * origin + I(2 * dep_delay)", {"where": "carrier <> 'UA'", "vcov": "hc1"}),
        ("arr_delay ~ dep_delay | dest + carrier", {"cluster": "dest", "weights": "distance", "by": "origin"}),
        (
            "arr_delay ~ dep_delay + hour",
            {"estimator": "ridge", "window": "90d", "date_column": "date", "as_of": "2013-07-04"},
        ),
    ],
)
def test_a_cluster_gives_the_local_answer(cluster, formula, options, tmp_path):
    before = tasks_run(cluster)
    remote = regpipe.fit(FLIGHTS, formula, scheduler=cluster.scheduler_address, out=tmp_path, **options)
    assert tasks_run(cluster) > before
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("_state/statistics/*.sums")}
    regpipe.fit(FLIGHTS, formula, out=tmp_path, **options)
    assert stored
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("_state/statistics/*.sums")} == stored
    frames = [fit.coefficients.to_pandas().iloc[:, 2:] for fit in (remote, regpipe.fit(FLIGHTS, formula, **options))]
    pd.testing.assert_frame_equal(*frames, rtol=1e-9)


def test_an_active_client_is_used_to_fit_and_predict(cluster, data, tmp_path):
    before = tasks_run(cluster)
    with Client(cluster):
        fit = regpipe.fit(data, "y ~ .")
        fitted = tasks_run(cluster)
        assert fit.predict(data, tmp_path / "scored").rows == 1_500_000
    assert before < fitted < tasks_run(cluster)
    assert column(fit) == pytest.approx(column(regpipe.fit(data, "y ~ .")), rel=1e-12)


@pytest.mark.parametrize("way", ["scheduler", "get_client", "worker_client"])
def test_fits_inside_tasks_that_fill_every_thread(cluster, tmp_path, way):
    def task(out, address=cluster.scheduler_address, data=FLIGHTS / "month=01"):
        options = {"scheduler": address} if way == "scheduler" else {}
        with worker_client() if way == "worker_client" else nullcontext(get_client()):
            return regpipe.fit(data, "arr_delay ~ dep_delay", **options).predict(data, out, **options).rows

    with Client(cluster, set_as_default=False) as client:
        workers = list(client.nthreads())
        futures = [client.submit(task, tmp_path / str(k), workers=[own]) for k, own in enumerate(workers)]
        assert [future.result(timeout=120) for future in futures] == [ds.dataset(FLIGHTS / "month=01").count_rows()] * 2


def test_a_users_error_comes_back_whole(cluster):
    with pytest.raises(regpipe.DataError, match=r"part-0.parquet, log\(dep_delay\) is"):
        regpipe.fit(FLIGHTS, "arr_delay ~ log(dep_delay)", scheduler=cluster.scheduler_address)


@contextmanager
def losing_a_worker(cluster, folder, tasks, in_pass=1):
    """The first worker to finish its third such task of that pass dies with the results."""

    class DieOnce(WorkerPlugin):
        name = "die-once"

        def setup(self, worker):
            self.done = Counter()

        def transition(self, key, start, finish, **_):
            if finish == "memory" and start == "executing" and key[0].startswith(f"regpipe-{tasks}"):
                (folder / key[0]).touch()  # each pass names its tasks anew
                self.done[key[0]] += 1
                if self.done[key[0]] == 3 and len(list(folder.glob("regpipe-*"))) == in_pass:
                    with suppress(FileExistsError):
                        (folder / "died").touch(exist_ok=False)
                        os.kill(os.getpid(), signal.SIGKILL)

    with Client(cluster, set_as_default=False) as client:
        client.register_plugin(DieOnce())
        yield
        client.wait_for_workers(2)
        client.unregister_worker_plugin("die-once")
    assert (folder / "died").exists()


@pytest.mark.parametrize(
    ("in_pass", "job"),
    [
        pytest.param(1, {"formula": "y ~ ."}, id="fitting"),
        pytest.param(1, {"formula": "y ~ .", "estimator": "ridge", "by": "k"}, id="folds"),
        pytest.param(2, {"formula": "y ~ x1 + I(x1 + x2 / 100000)"}, id="refining"),
        pytest.param(2, {"formula": "y ~ .", "vcov": "hc1"}, id="robust"),
        pytest.param(2, {"formula": "y ~ x1 + x2 | k", "cluster": "j"}, id="clustered"),
    ],
)
def test_a_killed_worker_loses_and_doubles_nothing(cluster, labelled, tmp_path, in_pass, job):
    with losing_a_worker(cluster, tmp_path, "read", in_pass):
        fit = tuned(smallest_split=1)(labelled, scheduler=cluster.scheduler_address, out=tmp_path / "out", **job)
    local = regpipe.fit(labelled, **job)
    assert (sum(fit.summary["n"].to_pylist()), fit.summary["passes"][0].as_py()) == (24_000, in_pass)
    frames = [own.coefficients.to_pandas().iloc[:, 2:] for own in (fit, local)]
    pd.testing.assert_frame_equal(*frames, rtol=1e-8)


def test_a_worker_killed_while_scoring(cluster, data, tmp_path):
    fit = regpipe.fit(data, "y ~ .")
    with losing_a_worker(cluster, tmp_path, "_score"):
        assert fit.predict(data, tmp_path / "scored", scheduler=cluster.scheduler_address).rows == 1_500_000
    scored = ds.dataset(tmp_path / "scored").to_table().sort_by("y")
    assert scored["prediction"] == fit.predict(data).sort_by("y")["prediction"]


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("regpipe.scan.cluster._CONNECT_SECONDS", 1)
    with pytest.raises(regpipe.TransientError, match=r"Cannot reach a dask scheduler at tcp://127.0.0.1"):
        regpipe.fit(FLIGHTS, "hour ~ 1", scheduler=f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("lacks", ["regpipe", "files"])
def test_a_worker_that_lacks_something(tmp_path, lacks):
    (tmp_path / "here").mkdir()
    regpipe.simulate(tmp_path / "here/data", rows=100)
    hide = "import sys; sys.modules['regpipe'] = None" if lacks == "regpipe" else "import sys"
    with LocalCluster(n_workers=0, **LOOPBACK) as empty, pytest.MonkeyPatch.context() as patch:
        flags = [
            "--no-nanny",
            "--no-dashboard",
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--preload",
            hide,
        ]
        arguments = [sys.executable, "-m", "distributed.cli.dask_worker", empty.scheduler_address, *flags]
        with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.DEVNULL) as worker:
            try:
                wait_until(lambda: empty.scheduler.workers, "the worker")
                patch.chdir(tmp_path / "here")
                expected = "has no regpipe" if lacks == "regpipe" else "worker .* cannot find .*part-0"
                with pytest.raises(regpipe.RegpipeError, match=expected):
                    # The same path leads each process to its own folder, as it would on two machines.
                    regpipe.fit("/proc/self/cwd/data", "y ~ .", scheduler=empty.scheduler_address)
            finally:
                worker.kill()

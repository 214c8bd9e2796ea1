"""A fit borrows BLAS's threads, and gives them back."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import regpipe
from regpipe import pipeline


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_two_fits_in_two_threads(panel, monkeypatch, first_to_end):
    begun, may_end = threading.Semaphore(0), [threading.Event(), threading.Event()]

    def publish(plan, *_):
        begun.release()
        assert may_end[int(plan.job.name)].wait(60)

    regpipe.fit(panel, "y ~ x")
    monkeypatch.setattr(pipeline, "publish", publish)
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(2) as pool:
        OpenBLASController.clear_controlling_thread()
        fits, seen = [], []
        for name in "01":
            fits.append(pool.submit(regpipe.fit, panel, "y ~ x", threads=1, name=name))
            assert begun.acquire(timeout=60)
        for index in (first_to_end, 1 - first_to_end):
            seen.append(counts())
            may_end[index].set()
            fits[index].result()
        assert [*seen, counts()] == [{1}, {1}, {3}]


def test_the_limit_reaches_scipy_which_loads_during_the_fit():
    script = """
import json, pyarrow, regpipe.pipeline as pipeline, threadpoolctl

def show():
    print(json.dumps([own["num_threads"] for own in threadpoolctl.threadpool_info() if own["user_api"] == "blas"]))

def solve(*arguments, real=pipeline.solve):
    import scipy.linalg
    show()
    return real(*arguments)

pipeline.solve = solve
show()
pipeline.fit(pyarrow.table({"x": [1, 2, 3], "y": [1, 3, 2]}), "y ~ x", threads=1)
show()
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)
    before, during, after = (set(json.loads(line)) for line in output.splitlines())
    assert (during, after) == ({1}, before)

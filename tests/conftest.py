import os
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from tests import s3

# Before anything imports Prefect or Arrow's S3: no test may reach beyond this machine or touch the user's own state.
os.environ.update(
    PREFECT_HOME=tempfile.mkdtemp(prefix="regpipe-test-prefect-"),
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.pop("PREFECT_API_URL", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def moto():
    with s3.moto() as url:
        yield url


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with s3.minio(tmp_path_factory.mktemp("minio")) as url:
        yield url


@pytest.fixture
def s3_server(request):
    """The URL of a real S3 server on this machine: moto, unless the test is run for each."""
    return request.getfixturevalue(getattr(request, "param", "moto"))


def pytest_generate_tests(metafunc):
    if "s3_server" in metafunc.fixturenames:
        metafunc.parametrize("s3_server", ["moto", "minio"], indirect=True)


@pytest.fixture
def proxy(bucket, s3_server, monkeypatch):
    with s3.proxy_of(s3_server) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield proxy


@pytest.fixture
def bucket(s3_server, monkeypatch):
    return s3.new_bucket(s3_server, monkeypatch)


@pytest.fixture
def panel():
    """Firms within regions, over years, with heteroskedastic and clustered noise."""
    random = np.random.default_rng(7)
    n = 900
    firm, year = random.integers(60, size=n), random.integers(2000, 2012, size=n)
    x, z, noise = random.normal(size=(3, n))
    x += 0.05 * firm
    g = random.choice(list("abcd"), n)
    y = 1 + 2 * x - z + (g == "b") + np.sin(firm) + 0.1 * year + noise * (1 + np.abs(z))
    columns = {"y": y, "x": x, "z": z, "g": g, "firm": firm, "year": year, "region": [f"r{k // 4}" for k in firm]}
    return pd.DataFrame(
        columns | {"w": random.uniform(0.2, 3, n), "shop": random.integers(5, size=n), "y2": x * z + noise}
    )

import os
import secrets
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from tests.support import free_port, is_listening, wait_until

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
def s3_server():
    """The URL of a real S3 server on this machine."""
    port = free_port()
    arguments = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        wait_until(lambda: is_listening(port), "the S3 server")
        yield f"http://127.0.0.1:{port}"
        server.terminate()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A new bucket, with the environment pointing at its server: its `url`, `name` and a boto3 `client`."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret-value")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    name, client = f"bucket-{secrets.token_hex(4)}", boto3.client("s3", endpoint_url=s3_server)
    client.create_bucket(Bucket=name)
    return SimpleNamespace(url=f"s3://{name}", name=name, client=client)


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

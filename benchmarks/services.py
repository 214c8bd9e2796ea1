"""Real servers on 127.0.0.1 for the benchmarks that need one."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

HOST = "127.0.0.1"


@contextmanager
def prefect_server(home: Path) -> Iterator[None]:
    port = _free_port()
    settings = {"PREFECT_HOME": str(home), "DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    with (
        patch.dict(os.environ, settings, PREFECT_API_URL=f"http://{HOST}:{port}/api"),
        _running(["prefect", "server", "start", "--no-ui", "--no-services", "--host", HOST, "--port", port], port),
    ):
        yield


@contextmanager
def s3_server() -> Iterator[None]:
    port = _free_port()
    settings = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_REGION": "us-east-1"}
    with (
        patch.dict(
            os.environ,
            settings,
            AWS_ENDPOINT_URL=f"http://{HOST}:{port}",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ALLOW_HTTP="true",
        ),
        _running(["moto.server", "-H", HOST, "-p", port], port),
    ):
        yield


def upload(folder: Path) -> str:
    import boto3

    client = boto3.client("s3", region_name="us-east-1")
    client.create_bucket(Bucket="bench")
    for path in folder.glob("*.parquet"):
        client.put_object(Bucket="bench", Key=f"data/{path.name}", Body=path.read_bytes())
    return "s3://bench/data"


@contextmanager
def dask_cluster() -> Iterator[str]:
    """Two workers of one thread each."""
    port, private = _free_port(), ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    with ExitStack() as stack:
        stack.enter_context(_running(["dask", "scheduler", "--port", port, *private], port))
        stack.enter_context(
            _running(["dask", "worker", f"tcp://{HOST}:{port}", "--nworkers", 2, "--nthreads", 1, *private], port)
        )
        time.sleep(5)
        yield f"tcp://{HOST}:{port}"


@contextmanager
def _running(arguments: list, port: int) -> Iterator[None]:
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_open(port):
                if process.poll() is not None:
                    raise SystemExit(f"{command} did not start")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]

"""Real S3 servers on this machine, and a proxy that makes them fail."""

import http.client
import os
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest

from tests.support import free_port, is_listening, wait_until

KEY_ID, SECRET = "test-key-id", "test-secret-value"

_CODES = {400: "InvalidRequest", 403: "AccessDenied", 503: "SlowDown"}


@contextmanager
def moto():
    port = free_port()
    with _running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port) as url:
        yield url


@contextmanager
def minio(folder):
    if not shutil.which("minio"):
        pytest.skip("`minio` is not on PATH; conda-forge has it as minio-server")
    port = free_port()
    places = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{free_port()}"]
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with _running(["minio", "server", *places, folder / "data"], port, env=environment) as url:
        wait_until(lambda: httpx.get(f"{url}/minio/health/cluster").is_success, "MinIO's drive")
        yield url


def new_bucket(server, monkeypatch):
    """A new bucket, with the environment pointing at its server: its `url`, `name` and a boto3 `client`."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", server)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    name, client = f"bucket-{secrets.token_hex(4)}", boto3.client("s3", endpoint_url=server)
    client.create_bucket(Bucket=name)
    return SimpleNamespace(url=f"s3://{name}", name=name, client=client)


@contextmanager
def _running(arguments, port, **options):
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(lambda: is_listening(port), "the S3 server")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def proxy_of(url):
    """Stands before a server, and answers with the status that its `fail(request)` gives, if it gives one."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def upload(self):
            if self.headers["Transfer-Encoding"] != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sent, size = b"", None
            while size != 0:
                size = int(line := self.rfile.readline(), 16)
                sent += line + self.rfile.read(size + 2)
            return sent

        def answer(self):
            sent = self.upload()
            if status := self.server.fail(self):
                body = f"<Error><Code>{_CODES[status]}</Code><Message>No</Message></Error>".encode()
                headers = [("Content-Length", len(body))]
            else:
                del self.headers["Expect"]
                connection = http.client.HTTPConnection(url.removeprefix("http://"))
                connection.request(self.command, self.path, sent, dict(self.headers))
                response = connection.getresponse()
                status, body = response.status, response.read()
                headers = [pair for pair in response.getheaders() if pair[0] != "Transfer-Encoding"]
                connection.close()
            self.send_response_only(status)
            for name, value in [*headers, ("Connection", "close")]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.fail = lambda request: None
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()

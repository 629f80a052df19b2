"""A real MLflow server on PostgreSQL, behind a gateway that is down, then answers 500, then works."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.helpers import require, run
from tests.tuning.processes import free_port, page, started, wait_until, watched

PASSWORD = "s3cret-of-the-store"


@contextmanager
def postgres():
    programs = f"{os.environ['PATH']}:" + ":".join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    require(initdb := shutil.which("initdb", path=programs), "needs PostgreSQL")
    options = {"user": "nobody" if os.geteuid() == 0 else None, "cwd": "/", "stdout": subprocess.DEVNULL}
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text(PASSWORD)
        data, port = f"{folder}/data", free_port()
        line = [initdb, "--no-sync", "-U", "me", "-A", "scram-sha-256", f"--pwfile={folder}/password", data]
        subprocess.run(line, check=True, **options)
        settings = "-h", "127.0.0.1", "-p", port, "-k", "", "-F"
        with started([Path(initdb).with_name("postgres"), "-D", data, *settings], **options) as server:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            try:
                yield f"postgresql+psycopg2://me:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                server.terminate()  # its children have sessions of their own


@pytest.fixture
def server(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("server")
    line = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1, "--backend-store-uri"]
    with postgres() as database, started([*line, database], cwd=folder, stdout=subprocess.DEVNULL):
        wait_until(lambda: page(f"http://127.0.0.1:{port}/health"))
        yield port, database


class Gateway(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        answer = upstream.getresponse()
        # The server has made the run, and the client does not learn of it: the worst kind of 500.
        is_lost = self.path.endswith("runs/create") and not self.server.has_failed.is_set()
        content = b"" if is_lost else answer.read()
        self.send_response(500 if is_lost else answer.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        if is_lost:
            self.server.has_failed.set()

    do_GET = do_POST = do_PUT = do_PATCH = relay

    def log_message(self, *_):
        pass


def test_training_goes_on_and_the_server_catches_up(workspace, finished, server):
    from mlflow import MlflowClient

    (port, database), front = server, free_port()
    with TemporaryDirectory() as ray_logs:
        env = {"MLFLOW_TRACKING_URI": f"http://me:{PASSWORD}@127.0.0.1:{front}", "RAY_TMPDIR": ray_logs}
        with watched(*workspace.arguments(), cwd=workspace.path, env=env) as search:
            search.until("trial 5:")
            with ThreadingHTTPServer(("127.0.0.1", front), Gateway) as gateway:
                gateway.upstream, gateway.has_failed = port, threading.Event()
                threading.Thread(target=gateway.serve_forever, daemon=True).start()
                search.ends()
                gateway.shutdown()
        written = [path for root in (ray_logs, workspace.path) for path in Path(root).rglob("*") if path.is_file()]
        assert [path for path in written if PASSWORD.encode() in path.read_bytes()] == []
    assert gateway.has_failed.is_set()
    assert "so work goes on without it" in search.log
    assert "MLflow is behind" not in search.log
    assert workspace.validation_history() == finished.validation_history()

    direct = run("tuning.report", "--mlflow", cwd=workspace.path, env={"MLFLOW_TRACKING_URI": database})
    client = MlflowClient(f"http://127.0.0.1:{port}")
    runs = client.search_runs([client.get_experiment_by_name("toy").experiment_id])
    assert sorted(run.info.status for run in runs) == sorted(run.info.status for run in finished.mlflow_runs()[1])
    (parent,) = [run for run in runs if "hcan.files" in run.data.tags]
    assert {it.path for it in client.list_artifacts(parent.info.run_id)} >= {"best.yaml", "model", "report.html"}
    assert PASSWORD not in search.log + direct.stdout + direct.stderr + str([run.to_dictionary() for run in runs])

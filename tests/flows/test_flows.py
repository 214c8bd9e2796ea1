"""The flows, against one real server."""

import json
import logging
import os
import re
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import ParameterBindError
from prefect.settings import PREFECT_HOME, temporary_settings
from prefect.states import Scheduled

import regpipe
from regpipe import pipeline
from regpipe.errors import DataChangedError, JobError, RegpipeError, TransientError
from regpipe.flows import artifacts, commands, drift, tasks
from regpipe.flows.fit import fit
from regpipe.flows.predict import predict
from regpipe.flows.server import Server, free_port
from regpipe.flows.study import study
from regpipe.options import Job, Prediction, Study
from regpipe.scan.progress import listener
from regpipe.synthetic.study import DESIGNS
from tests.flows.support import ROWS, published, started, write_day, write_job
from tests.support import FLIGHTS, ROOT, column, command, summary, wait_until, write


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The environment of a process that uses the server, as this one does meanwhile."""
    server = Server(free_port(), temporary=False)
    with pytest.MonkeyPatch.context() as patch, temporary_settings({PREFECT_HOME: tmp_path_factory.mktemp("home")}):
        patch.setenv("PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL", "0.2")
        with server.running():
            password = server.password_file.read_text().strip()
            yield os.environ | {"PREFECT_API_URL": f"{server.url}/api", "PREFECT_API_AUTH_STRING": password}


@pytest.fixture
def client(server):
    with get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def job(server, tmp_path):
    for day in range(1, 13):
        write_day(tmp_path / "data", day)
    return {"data": str(tmp_path / "data"), "formula": "y ~ x", "out": str(tmp_path / "out")}


def of_run(client, what, state):
    """The artifacts or the task runs of a flow run."""
    own = FlowRunFilter(id={"any_": [state.state_details.flow_run_id]})
    return client.request("POST", f"/{what}/filter", json={"flow_runs": own.model_dump(mode="json")}).json()


@pytest.mark.parametrize(("flow", "options"), [(fit, Job), (predict, Prediction), (study, Study)])
def test_the_form_has_every_option(flow, options):
    form, fields = flow.parameters, msgspec.structs.fields(options)
    assert list(form.properties) == [field.name for field in fields]
    assert form.required == [field.name for field in fields if field.required]
    assert all(entry["description"] for entry in form.properties.values())
    with pytest.raises(ParameterBindError, match="colour"):
        flow(**dict.fromkeys(form.required, "x"), colour="red")


def test_the_form_has_choices_defaults_and_limits():
    form = fit.parameters.properties
    assert (form["missing"]["enum"], form["missing"]["default"]) == (["drop", "error"], "drop")
    assert form["threads"]["anyOf"] == [{"minimum": 1, "type": "integer"}, {"type": "null"}]
    assert study.parameters.properties["terms"]["default"] == [1, 5, 20]


def test_a_choice_may_be_in_any_case(client, job):
    expected = regpipe.fit(job["data"], job["formula"], vcov="hc1")
    assert summary(fit(**job, vcov="HC1", estimator="OLS"))["model_id"] == summary(expected)["model_id"]


def test_a_fit_has_five_tasks_and_leaves_artifacts(client, job):
    state = fit(**job, name="Nightly Sales", return_state=True)
    assert column(state.result()) == column(regpipe.fit(job["data"], job["formula"]))
    left = {artifact["key"]: artifact["data"] for artifact in of_run(client, "artifacts", state)}
    assert left[None] == 100
    assert [row["term"] for row in json.loads(left["regpipe-nightly-sales-coefficients"])] == ["Intercept", "x"]
    assert "None of the 12 partitions drifts" in left["regpipe-nightly-sales-verdict"]
    wait_until(lambda: len(of_run(client, "task_runs", state)) == 5, "the task runs")
    assert {run["name"] for run in of_run(client, "task_runs", state)} == {"plan", "scan", "solve", "assess", "publish"}


def test_artifacts_are_capped_and_keep_names_as_text(client, tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_ROWS", 3)
    write(tmp_path / "a.parquet", {"<b>[y](z)": [1.0, 3, 2, 5], "w": [2.0, 1, 5, 3], "x": [1.0, 2, 3, 4]})
    state = fit(data=str(tmp_path), formula="`<b>[y](z)` + w ~ x", return_state=True)
    left = {artifact["type"]: artifact["data"] for artifact in of_run(client, "artifacts", state)}
    assert len(json.loads(left["table"])) == 3
    assert r"\<b\>\[y\]\(z\)" in left["markdown"]


def test_progress_reaches_the_server_during_the_scan(client, job, monkeypatch):
    def scan(*arguments, real=pipeline.scan):
        listener.get()("Halfway", 0.5)
        wait_until(lambda: any((a.description, a.data) == ("Halfway", 50) for a in client.read_artifacts()), "50%")
        return real(*arguments)

    monkeypatch.setattr(pipeline, "scan", scan)
    assert fit(**job, return_state=True).is_completed()


def test_artifacts_that_hang_or_fail_do_not_hold_up_a_fit(job, tmp_path, monkeypatch):
    def hang(*arguments, **options):
        wait_until(lambda: published(tmp_path / "out"), "the fit")
        raise OSError

    for name in ("create_progress_artifact", "create_table_artifact", "create_markdown_artifact"):
        monkeypatch.setattr(artifacts, name, hang)
    assert summary(fit(**job))["n"] == 12 * ROWS


@pytest.mark.parametrize(
    ("step", "error", "failures", "calls", "completes"),
    [
        ("scan", TransientError, 2, 3, True),
        ("scan", TransientError, 9, 4, False),
        ("scan", JobError, 1, 1, False),
        ("scan", DataChangedError, 9, pipeline.ATTEMPTS, False),
        ("open_runner", TransientError, 2, 3, True),
        ("open_runner", TransientError, 9, 4, False),
        ("open_runner", JobError, 1, 1, False),
    ],
)
def test_only_transient_errors_are_retried(job, monkeypatch, caplog, step, error, failures, calls, completes):
    real, seen = getattr(pipeline, step), []

    def flaky(*arguments, **options):
        seen.append(step)
        if len(seen) <= failures:
            raise error("It broke.")
        return real(*arguments, **options)

    monkeypatch.setattr(pipeline, step, flaky)
    monkeypatch.setattr(tasks, "RETRY_SECONDS", [0.01] * 3)
    monkeypatch.setattr("regpipe.flows.fit.RETRY_SECONDS", [0.01] * 3)
    state = fit(**job, return_state=True)
    assert (len(seen), state.is_completed()) == (calls, completes)
    assert completes or "It broke." in state.message
    assert not any(record.exc_info for record in caplog.records if record.name.endswith("_runs"))


def test_a_credential_is_neither_stored_nor_logged(client, caplog):
    caplog.set_level(logging.INFO)
    state = fit(data="s3://key:hunter2@bucket/data", formula="y ~ x", return_state=True)
    assert "holds a credential" in state.message
    assert "hunter2" not in client.read_flow_run(state.state_details.flow_run_id).model_dump_json() + caplog.text


def test_a_bad_partition_is_news_once_and_bad_new_rows_always(job, tmp_path):
    def news():
        return [(row["kind"], row["partition"]) for row in drift.new_drift(Job.parse(job), regpipe.fit(**job))]

    write_day(tmp_path / "data", 5, slope=4)
    assert news() == [("held_out", "day=5")]
    assert news() == []
    write_day(tmp_path / "data", 13, slope=-1)
    assert news() == [("previous", "day=13"), ("held_out", "day=13")]
    job["where"] = "x > -9"  # another model
    assert news() == [("held_out", "day=5"), ("held_out", "day=13")]


def test_a_pool_whose_edges_move_is_no_news(job, monkeypatch):
    def row(partition):
        ends = dict(zip(("partition", "last_partition"), partition.split(" … ")))
        return {"kind": "held_out", "response": "y", "group_key": None, "note": ""} | ends

    regret = pa.Table.from_pylist([row(name) | {"drift": True} for name in ("day=10 … day=12", "day=90 … day=92")])
    monkeypatch.setattr(drift, "_flagged_last_time", lambda *_: [row("day=9 … day=11")])
    assert drift.new_drift(Job.parse(job), type("Fit", (), {"regret": regret})) == [row("day=90 … day=92")]


def test_the_documented_recipe_calls_a_webhook(job, tmp_path, monkeypatch, client):
    texts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        monkeypatch.setenv("WEBHOOK_URL", f"http://127.0.0.1:{webhook.server_port}/hook")
        alerts = (ROOT / "docs" / "scheduling.md").read_text().partition("## Alerts")[2]
        exec(re.search(r"```python\n(.*?)```", alerts, re.DOTALL)[1], {})
        try:
            write_day(tmp_path / "data", 5, slope=4)
            fit(**job, name="sales")
            fit(**job | {"formula": "y ~ nowhere"}, name="sales", return_state=True)
            wait_until(lambda: len(texts) >= 2, "two alerts", 60)
        finally:
            for automation in client.read_automations():
                client.delete_automation(automation.id)
            webhook.shutdown()
    drifted, failed = sorted(texts)
    assert drifted.startswith("regpipe drift: sales drifts on day=5: ")
    assert re.match(r"regpipe failure: sales \(.*nowhere", failed)


def test_predict(job, tmp_path):
    regpipe.fit(**job)
    scored = predict(model=job["out"], data=job["data"], out=str(tmp_path / "scored"), intervals=True)
    assert scored.rows == len(pq.read_table(tmp_path / "scored")["prediction_low"]) == 12 * ROWS


def test_study_publishes_a_table_and_a_page(server, tmp_path):
    said = commands.study(Study(out=str(tmp_path / "study"), rows=[20, 40], terms=[2], repeats=20))
    assert sorted(os.listdir(tmp_path / "study")) == ["study.html", "study.parquet"]
    assert set(pq.read_table(tmp_path / "study" / "study.parquet")["design"].to_pylist()) == set(DESIGNS)
    assert "study.html" in said


def test_study_publishes_to_s3(server, bucket):
    study(out=f"{bucket.url}/study", rows=[20], terms=[2], repeats=20)
    keys = [entry["Key"] for entry in bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]]
    assert keys == ["study/study.html", "study/study.parquet"]


def test_run_tells_of_a_mistake_once(server, job, tmp_path):
    result = command("run", write_job(tmp_path, formula="y ~ nowhere"), env=server)
    with pytest.raises(RegpipeError) as caught:
        regpipe.fit(job["data"], "y ~ nowhere")
    assert result.returncode == 1
    assert [line for line in result.stderr.splitlines() if " INFO " not in line] == [f"regpipe: {caught.value}"]
    assert "nowhere" not in result.stderr.rpartition("regpipe: ")[0]


def test_a_wrong_password_is_explained(server, tmp_path):
    result = command("run", write_job(tmp_path), env=server | {"PREFECT_API_AUTH_STRING": "regpipe:wrong"})
    assert re.fullmatch(r"regpipe: .*401.*PREFECT_API_AUTH_STRING.*\n", result.stderr)


def test_a_process_worker_runs_prefect_yaml_as_of_the_scheduled_time(server, client, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "flights").symlink_to(FLIGHTS)
    prefect = [sys.executable, "-m", "prefect", "--no-prompt"]
    place = {"cwd": tmp_path, "env": server | {"PWD": str(tmp_path), "PREFECT_WORKER_QUERY_SECONDS": "0.5"}}
    worker = ["worker", "start", "--pool", "regpipe", "--type", "process", "--install-policy", "never"]
    with started([*prefect, *worker], tmp_path / "log", **place):
        wait_until(client.read_work_pools, "the work pool")
        deploy = ["deploy", "--all", "--prefect-file", ROOT / "flows" / "prefect.yaml"]
        subprocess.run([*prefect, *deploy], check=True, timeout=120, **place)
        deployments = {deployment.name: deployment for deployment in client.read_deployments()}
        assert deployments.keys() == {"flights", "predict", "study"}
        assert "ridge" in deployments["flights"].parameter_openapi_schema["properties"]["estimator"]["enum"]
        due = datetime(2024, 3, 1, 11, tzinfo=UTC)
        run = client.create_flow_run_from_deployment(deployments["flights"].id, state=Scheduled(scheduled_time=due))
        wait_until(lambda: client.read_flow_run(run.id).state.is_final(), "the run")
        assert client.read_flow_run(run.id).state.is_completed()
    row = summary(regpipe.load(tmp_path / "out" / "flights"))
    assert (row["job"], row["as_of"]) == ("flights", due)

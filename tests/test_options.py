import pyarrow as pa
import pytest

import regpipe
from regpipe.jobfile import read_job_file
from regpipe.options import Job, Simulation, Study
from tests.data.support import refusal
from tests.support import command, summary, write

TABLE = pa.table({"X": range(20), "y": [row % 7 for row in range(20)]})


@pytest.mark.parametrize(
    "options",
    [{"vcov": "HC1"}, {"vcov": "IID", "estimator": "OLS", "missing": "Error"}, {"estimator": "Ridge", "penalty": "CV"}],
)
def test_a_choice_in_any_case_is_the_same_model(options):
    lower = {name: value.lower() for name, value in options.items()}
    given, expected = (regpipe.fit(TABLE, "y ~ X", **own) for own in (options, lower))
    assert summary(given)["model_id"] == summary(expected)["model_id"]
    assert given.coefficients["std_error"] == expected.coefficients["std_error"]


def test_the_command_and_a_job_file_take_any_case(tmp_path):
    result = command("fit", write(tmp_path / "a.parquet", TABLE), "y ~ X", "--vcov", "HC1", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    expected = regpipe.fit(TABLE, "y ~ X", vcov="hc1")
    assert summary(regpipe.load(tmp_path / "out"))["model_id"] == summary(expected)["model_id"]
    (tmp_path / "job.toml").write_text('data = "."\nformula = "y ~ X"\nestimator = "LASSO"\npenalty = "Cv"')
    job = read_job_file(tmp_path / "job.toml").job
    assert (job.estimator, job.penalty) == ("lasso", "cv")


def test_the_choices_of_the_other_commands():
    assert Simulation.parse({"out": "a", "design": "Signs"}).design == "signs"
    assert Study.parse({"estimators": ["OLS", "orthogonal"]}).estimators == ["ols", "orthogonal"]


def test_other_text_keeps_its_case():
    assert Job.parse({"data": "a", "formula": "y ~ X", "weights": "OLS"}).weights == "OLS"
    message = refusal(TABLE, "y ~ X", vcov="HC9")
    assert "cannot be 'HC9'" in message
    assert "Choose from 'iid', 'hc1'" in message


def test_a_job_file_with_an_empty_path_and_a_quoted_number(tmp_path):
    (tmp_path / "job.toml").write_text('data = "a"\nformula = "y ~ X"\nout = ""\n[schedule]\ninterval = "60"')
    file = read_job_file(tmp_path / "job.toml")
    assert (file.job.data, file.job.out, file.schedule.interval) == (str(tmp_path / "a"), "", 60)

"""Scoring as a flow."""

from regpipe import result
from regpipe.options import Prediction
from regpipe.predict.predict import Scored

from . import artifacts
from .parameters import flow_of
from .tasks import as_task


@flow_of(Prediction)
def predict(options: Prediction) -> Scored:
    with artifacts.reporting("predict") as report:
        scored = as_task(result.predict)(options)
        report(scored)
    return scored

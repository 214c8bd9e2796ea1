"""What the regret says, in a few plain sentences."""

import pyarrow as pa
import pyarrow.compute as pc

from regpipe.assess.run import Run
from regpipe.report.formats import counted, percent
from regpipe.report.rows import head, is_pooled, labelled, where, worst_first

_NAMED = 3
_RESPONSES = 5
_COLUMNS = ["response", "kind", "partition", "partitions", "relative_regret", "regret", "drift", "note"]


def verdict(run: Run) -> list[str]:
    summary = run.table("summary")
    regret = labelled(run.table("regret")).select(_COLUMNS)
    responses, threshold = pc.unique(summary["response"]).to_pylist(), summary["drift_threshold"][0].as_py()
    sentences = []
    for response in responses[:_RESPONSES]:
        own = _sentences(where(regret, response=response), summary["estimator"][0].as_py(), threshold)
        sentences += [f"{response}: {sentence}" for sentence in own] if len(responses) > 1 else own
    if (rest := len(responses) - _RESPONSES) > 0:
        sentences.append(f"The `regret` table has {counted(rest, 'more response')}.")
    if failed := summary.num_rows - where(summary.select(["status"]), status="ok").num_rows:
        have = "has" if failed == 1 else "have"
        sentences.append(f"{failed:,} of {summary.num_rows:,} models {have} no estimates; `status` says why.")
    return sentences


def _sentences(regret: pa.Table, estimator: str, threshold: float) -> list[str]:
    def typical(kind: str, column: str = "relative_regret") -> float | None:
        return pc.quantile(where(regret, kind=kind)[column])[0].as_py()

    scope = " in the median group" if where(regret, kind="expected").num_rows > 1 else ""
    sentences = []
    if (share := typical("expected")) is not None:
        gain = f"about {percent(share / (1 + share))}" if share >= 1e-8 else "under 0.000001%"
        sentences.append(f"More rows like these would cut the error by {gain}{scope}.")
    if (share := typical("estimator")) is not None:
        sentences.append(f"On these rows {estimator} has {percent(share)} more error than least squares{scope}.")
    if (bound := typical("bound", "regret")) is not None:
        sentences.append(f"Its mean regret is at most {bound:.3g}{scope}, going by the largest |y| seen.")
    if (true := typical("true", "regret")) is not None:
        sentences.append(f"Its regret against the true coefficients is {true:.3g}{scope}.")
    judged = regret.filter(regret["drift"].is_valid())
    if compared := where(judged, kind="held_out"):
        sentences.append(_drift(compared))
    if (share := typical("break")) is not None and share > threshold:
        sentences.append(
            f"The relation changed for good at {where(regret, kind='break')['partition'][0].as_py()}: "
            f"one model for both sides has {percent(share)} more error than two."
        )
    for row in head(where(judged, kind="previous"), 1):
        outcome = f"drifts on {row['partition']}: {row['note']}" if row["drift"] else f"still suits {row['partition']}"
        sentences.append(f"The previous model {outcome}.")
    return sentences


def _drift(compared: pa.Table) -> str:
    pooled = pc.any(is_pooled(compared)).as_py()
    what = f"{compared.num_rows:,} {'pools of partitions' if pooled else 'partitions'}"
    if not (flagged := worst_first(where(compared, drift=True))["partition"]):
        return f"None of the {what} drifts."
    names = ", ".join(flagged[:_NAMED].to_pylist()) + " and others" * (len(flagged) > _NAMED)
    return f"{len(flagged):,} of {what} {'drifts' if len(flagged) == 1 else 'drift'}: {names}."

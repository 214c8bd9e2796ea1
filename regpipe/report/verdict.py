"""What the regret says, in a few plain sentences."""

from statistics import median
from typing import Any

import pyarrow.compute as pc

from regpipe.assess.run import Run

_NAMED = 3
_RESPONSES = 5


def verdict(run: Run) -> list[str]:
    summary = run.table("summary")
    regret = run.table("regret").select(["response", "kind", "partition", "relative_regret", "regret", "drift", "note"])
    responses, threshold = pc.unique(summary["response"]).to_pylist(), summary["drift_threshold"][0].as_py()
    sentences = []
    for response in responses[:_RESPONSES]:
        kinds: dict[str, list[dict[str, Any]]] = {}
        for row in regret.filter(pc.equal(regret["response"], response)).to_pylist():
            kinds.setdefault(row["kind"], []).append(row)
        own = _sentences(kinds, summary["estimator"][0].as_py(), threshold)
        sentences += [f"{response}: {sentence}" for sentence in own] if len(responses) > 1 else own
    if failed := pc.sum(pc.not_equal(summary["status"], "ok")).as_py():
        sentences.append(f"{failed:,} of {summary.num_rows:,} models have no estimates; `status` says why.")
    return sentences


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):,.10f}".rstrip("0").rstrip(".") + "%" if share >= 1e-8 else "0%"


def _sentences(kinds: dict[str, list[dict[str, Any]]], estimator: str, threshold: float) -> list[str]:
    def typical(kind: str, column: str = "relative_regret") -> float | None:
        values = [row[column] for row in kinds.get(kind, ()) if row[column] is not None]
        return median(values) if values else None

    scope = " in the median group" if len(kinds["expected"]) > 1 else ""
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
    if compared := [row for row in kinds.get("held_out", ()) if row["drift"] is not None]:
        sentences.append(_drift(compared))
    if (share := typical("break")) is not None and share > threshold:
        sentences.append(
            f"The relation changed for good at {kinds['break'][0]['partition']}: one model for both sides has "
            f"{percent(share)} more error than two."
        )
    for row in kinds.get("previous", ()):
        if row["drift"] is not None:
            outcome = (
                f"drifts on {row['partition']}: {row['note']}" if row["drift"] else f"still suits {row['partition']}"
            )
            sentences.append(f"The previous model {outcome}.")
    return sentences


def _drift(rows: list[dict[str, Any]]) -> str:
    what = "pools of partitions" if any("partitions pooled" in (row["note"] or "") for row in rows) else "partitions"
    flagged = sorted((row for row in rows if row["drift"]), key=lambda row: -(row["relative_regret"] or float("inf")))
    if not flagged:
        return f"None of the {len(rows):,} {what} drifts."
    names = ", ".join(row["partition"] for row in flagged[:_NAMED]) + (" and others" if len(flagged) > _NAMED else "")
    return f"{len(flagged):,} of {len(rows):,} {what} {'drifts' if len(flagged) == 1 else 'drift'}: {names}."

"""A run as a web page, and as a table in a notebook."""

import pyarrow.compute as pc

from regpipe.assess.run import Run
from regpipe.report import sections
from regpipe.report.history import Timeline, history, timeline
from regpipe.report.rows import Row, head, labelled, rows_of, where
from regpipe.report.templating import render
from regpipe.report.text import MAX_MODELS, describe_job, model_tables, title_of
from regpipe.report.verdict import verdict

HISTORY_RUNS = 30

# These keep the page under 3 MB. The models that are shown in detail share the terms and the bars.
LISTED_MODELS = 100
DETAILED_MODELS = 5
TERMS = 1000
BARS = 1000

_ROW_COUNTS = ("n", "n_singletons")


def render_report(run: Run, earlier: list[Run]) -> str:
    """`earlier` holds stored runs of the same model, newest first."""
    summary = run.table("summary")
    job = head(summary, 1)[0]
    detailed = head(where(summary, status="ok"), DETAILED_MODELS)
    runs = timeline(run, earlier)
    design, frame = run.fitted.design, run.fitted.model.fitted.frame
    variable_of = dict(zip(design.term_names(frame), design.variables(frame)))
    return render(
        "report.html",
        run_id=run.run_id,
        job=job,
        description=describe_job(job),
        verdict=verdict(run),
        drifts=pc.any(run.table("regret")["drift"]).as_py(),
        listed=head(summary, LISTED_MODELS),
        total_models=summary.num_rows,
        rows={name: pc.sum(where(summary, response=job["response"])[name]).as_py() or 0 for name in _ROW_COUNTS},
        spreads=_spreads(run, variable_of) if job["group_key"] is not None else {},
        models=[_details(run, model, runs, len(detailed), variable_of) for model in detailed],
    )


def render_fragment(run: Run) -> str:
    """Without scripts or a style sheet, which a notebook would drop or share with other cells."""
    summary = run.table("summary")
    job = head(summary, 1)[0]
    return render(
        "fragment.html",
        formula=job["formula"],
        description=describe_job(job),
        models=model_tables(run, MAX_MODELS),
        total_models=summary.num_rows,
        verdict=verdict(run),
    )


def _details(run: Run, model: Row, runs: Timeline | None, shared_by: int, variable_of: dict[str, str]) -> Row:
    regret, path, effects = labelled(rows_of(run.table("regret"), model)), run.table("path"), run.table("effects")
    return model | {
        "title": title_of(model),
        "terms": sections.terms(rows_of(run.table("coefficients"), model), TERMS // shared_by, variable_of),
        "effects": pc.value_counts(rows_of(effects, model)["effect"]).to_pylist() if effects else [],
        "kinds": sections.kinds(regret),
        "partitions": sections.partitions(regret, BARS // shared_by),
        "directions": sections.directions(rows_of(run.table("directions"), model)),
        "path": sections.path(rows_of(path, model)) if path else [],
        "history": runs and history(runs, model),
    }


def _spreads(run: Run, variable_of: dict[str, str]) -> dict[str, sections.Terms]:
    responses = pc.unique(run.table("summary")["response"]).to_pylist()
    groups = run.table("summary").num_rows // len(responses)
    coefficients = run.table("coefficients").select(["response", "term", "estimate", "reference"])
    return {
        name: sections.spread(where(coefficients, response=name), groups, variable_of)
        for name in responses[:DETAILED_MODELS]
    }

from regpipe.assess.run import Run

HISTORY_RUNS = 60


def render_report(run: Run, earlier: list[Run]) -> str:
    return ""


def render_fragment(run: Run) -> str:
    return ""

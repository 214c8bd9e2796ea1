"""python -m benchmarks [goals|shapes|refits|tenfold|start-up|huge|WORKLOAD ...]; it prints Markdown tables."""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks import services
from benchmarks.contestants import Task
from benchmarks.measure import REGPIPE, Result, elsewhere, race, whole_process
from benchmarks.workloads import GOALS, SHAPES, TENFOLD, M, Workload

DATA = Path(__file__).parent / "data"
STATSMODELS = (
    "import pandas, statsmodels.formula.api as smf; print(smf.ols({!r}, pandas.read_parquet({!r})).fit().summary())"
)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


@contextmanager
def prepared(workload: Workload) -> Iterator[Task]:
    folder = workload.folder(DATA)
    elsewhere("benchmarks.generate:generate", workload, folder)
    os.sync()  # or writing would go on during the race
    with ExitStack() as stack:
        if not arguments.keep:
            stack.callback(shutil.rmtree, folder)
        task = Task(workload, folder, str(folder), Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if workload.via == "s3":
            stack.enter_context(services.s3_server())
            task = replace(task, data=elsewhere("benchmarks.services:upload", folder))
        elif workload.via == "cluster":
            task = replace(task, scheduler=stack.enter_context(services.dask_cluster()))
        elif workload.via == "predict":
            whole_process([REGPIPE, "fit", folder, workload.model, "--out", task.scratch / "model"])
        yield task


def options_of(task: Task) -> dict:
    return task.workload.options | ({"scheduler": task.scheduler} if task.scheduler else {})


def as_command(task: Task, runs: int = 1) -> Result:
    if task.workload.via == "predict":
        return whole_process(
            [REGPIPE, "predict", task.scratch / "model", task.data, "--out", task.scratch / "scored"], runs
        )
    flags = [word for name, value in options_of(task).items() for word in (f"--{name}", value)]
    return whole_process([REGPIPE, "fit", task.data, task.workload.model, *flags], runs)


def as_flow(task: Task) -> Result:
    if task.workload.via == "predict":
        call = (
            f"predict(model={str(task.scratch / 'model')!r}, data={task.data!r}, out={str(task.scratch / 'scored')!r})"
        )
        return whole_process([sys.executable, "-c", f"from regpipe.flows.predict import predict; {call}"])
    keys = {"data": task.data, "formula": task.workload.model, **options_of(task)}
    (job := task.scratch / "job.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    )
    return whole_process([REGPIPE, "run", job])


def compared(task: Task, *extra: str) -> tuple[dict[str, Result], str]:
    """Everyone's result, once their answers agree; and the fastest peer."""
    workload = task.workload
    results = race(task, ["regpipe", *extra, *workload.peers])
    tolerance = 0.05 if "estimator" in workload.options else 1e-6  # other folds choose another penalty
    for peer in workload.peers:
        if not math.isclose(results[peer].answer, results["regpipe"].answer, rel_tol=tolerance):
            raise SystemExit(f"{workload.name}: {peer} got {results[peer].answer}, regpipe {results['regpipe'].answer}")
    return results, min(workload.peers, key=lambda peer: results[peer].seconds)


def goals(workloads: list[Workload]) -> None:
    header(
        "workload",
        "regpipe",
        "decode",
        "fastest peer",
        "speed-up",
        "goal",
        "memory",
        "limit",
        "peer's memory",
        "command",
        "other peers",
    )
    charted = []
    for workload in workloads:
        with prepared(workload) as task:
            (results, peer), command = compared(task, "decode"), as_command(task, 3)
        own, best = results["regpipe"], results[peer]
        others = ", ".join(f"{name} {results[name].seconds:.2f} s" for name in workload.peers if name != peer)
        times = f"{own.seconds:.2f} s", f"{results['decode'].seconds:.2f} s", f"{best.seconds:.2f} s, {peer}"
        memory = (f"{value:,.0f} MB" for value in (command.megabytes, workload.memory_goal, best.megabytes))
        row(
            workload.name,
            *times,
            f"**{best.seconds / own.seconds:.2f}×**",
            f"{workload.goal}×",
            *memory,
            f"{command.seconds:.2f} s",
            others,
        )
        charted.append((workload.name, peer, own.seconds, command.megabytes, best.seconds, best.megabytes))
    if arguments.chart:
        elsewhere("benchmarks.chart:draw", charted, arguments.chart)


def shapes(workloads: list[Workload]) -> None:
    header("shape", "rows", "Python", "fastest peer", "speed-up", "command", "its memory", "flow")
    with tempfile.TemporaryDirectory() as home, services.prefect_server(Path(home)):
        for workload in (own for large in workloads for own in (large, replace(large, rows=large.rows // 100))):
            with prepared(workload) as task:
                (results, peer), command, flow = compared(task), as_command(task), as_flow(task)
            own, best = results["regpipe"].seconds, results[peer].seconds
            outside = f"{command.seconds:.2f} s", f"{command.megabytes:,.0f} MB", f"{flow.seconds:.1f} s"
            row(
                workload.name,
                f"{workload.files * workload.rows:,}",
                f"{own:.3f} s",
                f"{best:.3f} s, {peer}",
                f"{best / own:.2f}×",
                *outside,
            )


def refits() -> None:
    header("refit", "first fit", "refit", "speed-up", "goal")
    cases = [
        ("one new file among 200 of a million rows", 200, M, True, 20),
        ("20,000 unchanged small files", 20_000, 1000, False, 10),
    ]
    for label, files, rows, add, goal in cases:
        with prepared(replace(GOALS[0], files=files, rows=rows)) as task:
            first, again = elsewhere("benchmarks.refits:first_and_refit", task.folder, task.scratch / "out", add)
        row(label, f"{first:.2f} s", f"{again:.3f} s", f"**{first / again:.1f}×**", f"{goal}×")
    with prepared(replace(GOALS[0], files=100_000, rows=10)) as task:
        print(
            "\nPlanning 100,000 files takes {:.1f} s and {:.0f} MB.".format(
                *elsewhere("benchmarks.refits:planning", task.folder)
            )
        )


def tenfold() -> None:
    header("ten times the", "seconds", "then", "memory", "then")
    for name, pair in TENFOLD.items():
        seconds, memory = [], []
        for workload in pair:
            with prepared(workload) as task:
                seconds.append(f"{race(task, ['regpipe'])['regpipe'].seconds:.2f} s")
                memory.append(f"{as_command(task, 2).megabytes:,.0f} MB")
        row(name, *seconds, *memory)


def start_up() -> None:
    header("whole process", "seconds", "beside", "seconds")
    with prepared(replace(GOALS[0], files=1, rows=1000)) as task:
        script = STATSMODELS.format(task.workload.model, task.data)
        pairs = [
            ("`regpipe --help`", ["--help"], "`import numpy`", "import numpy"),
            ("`regpipe fit`, 1,000 rows", ["fit", task.data, task.workload.model], "a statsmodels script", script),
        ]
        for label, own, other, code in pairs:
            commands = [REGPIPE, *own], [sys.executable, "-c", code]
            turns = [[whole_process(command).seconds for command in commands] for _ in range(9)]
            ours, theirs = map(median, zip(*turns))
            row(label, f"{ours:.3f}", other, f"{theirs:.3f}")


def huge() -> None:
    """A third more data than this machine has memory."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with prepared(replace(GOALS[0], files=math.ceil(1.33 * memory / (88 * M)))) as task:
        size, result = sum(path.stat().st_size for path in task.folder.iterdir()), as_command(task)
    print(
        f"\n{task.workload.files} million rows, {size / 1e9:.1f} GB on a machine with {memory / 1e9:.1f} GB: ", end=""
    )
    print(f"{result.seconds:.1f} s and {result.megabytes:.0f} MB.")


if __name__ == "__main__":
    suites = {"refits": refits, "tenfold": tenfold, "start-up": start_up, "huge": huge}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["goals", "refits", "start-up"])
    parser.add_argument("--keep", action="store_true", help="keep the generated data for the next run")
    parser.add_argument("--chart", help="draw the goals to this PNG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {"goals", "shapes", *suites, *(workload.name for workload in GOALS + SHAPES)}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    for suite, workloads in ((goals, GOALS), (shapes, SHAPES)):
        if chosen := [workload for workload in workloads if {suite.__name__, workload.name} & set(arguments.names)]:
            suite(chosen)
    for name in filter(suites.__contains__, arguments.names):
        suites[name]()

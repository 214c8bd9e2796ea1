"""The measurements behind the sizing table in docs/operations.md: python -m benchmarks.sizing"""

import pickle
import tempfile
from pathlib import Path
from unittest.mock import patch

import regpipe
from regpipe.scan.runners import Threads

CASES = [(20, 10, 1_000_000), (200, 10, 1_000_000), (200, 100, 400_000), (5000, 10, 1_000_000)]


def measure(folder: Path, files: int, terms: int, rows: int) -> str:
    data, compute, seen = (
        regpipe.simulate(folder / "data", rows=rows, terms=terms, partitions=files),
        Threads.compute,
        [],
    )

    def recording(runner, graph, key, progress):
        result = compute(runner, graph, key, progress)
        seen.append((len(graph.tasks), len(pickle.dumps(graph.tasks)), len(pickle.dumps(result))))
        return result

    with patch.object(Threads, "compute", recording):
        regpipe.fit(data, "y ~ .", out=folder / "out")
    tasks, sent, returned = seen[0]
    stored = [path.stat().st_size for path in folder.glob("out/_state/statistics/*.sums")]
    sizes = (f"{size / 1e3:,.0f} kB" for size in (sent, returned, sum(stored)))
    return f"| {files:,} | {terms + 1} | {len(stored)} | {tasks} | {' | '.join(sizes)} |"


if __name__ == "__main__":
    print("| F | p | shards | tasks | graph | to the client | stored |\n" + "|---" * 7 + "|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as temporary:
            print(measure(Path(temporary), *case))

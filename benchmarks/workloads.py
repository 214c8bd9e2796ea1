"""The data and the model of each benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

M = 1_000_000


@dataclass(frozen=True)
class Workload:
    name: str
    files: int
    rows: int  # in each file
    numbers: int
    peers: tuple[str, ...] = ("polars by hand",)
    goal: float | None = None
    memory_goal: int | None = None  # MB
    labels: dict[str, int] = field(default_factory=dict)  # levels of each; text if its name starts with g
    formula: str = ""
    options: dict = field(default_factory=dict)
    unused: int = 0
    stored_as: str = "float64"
    nulls: float = 0
    skewed: bool = False
    writer: dict = field(default_factory=dict)
    via: str = ""  # "s3", "cluster" or "predict"

    @property
    def terms(self) -> list[str]:
        return [f"x{j}" for j in range(self.numbers)]

    @property
    def model(self) -> str:
        return (self.formula or "y ~ {x}").format(x=" + ".join(self.terms))

    @property
    def columns(self) -> list[str]:
        return [*self.terms, *self.labels, *(["w"] if "weights" in self.options else []), "y"]

    def folder(self, root: Path) -> Path:
        return root / f"{self.name}-{self.files}x{self.rows}"


_DENSE = ("polars by hand", "polars-ds", "dask by hand", "scikit-learn")

GOALS = [
    Workload("narrow", 20, M, 10, (*_DENSE, "duckdb"), 2, 500),
    Workload("mid", 20, 250_000, 50, _DENSE, 1.5, 500),
    Workload("wide", 10, 20_000, 1000, ("polars by hand", "scikit-learn"), 1.5, 700),
    Workload("small-files", 4000, 1000, 10, ("polars by hand", "polars-ds"), 1, 500),
    Workload("categorical", 10, M, 5, ("glum",), 8, 500, {"g1": 12, "g2": 50, "g3": 300}, "y ~ {x} + g1 + g2 + g3"),
    Workload("robust", 10, M, 10, ("polars-ds",), 3, 500, options={"vcov": "hc1"}),
    Workload(
        "absorbed",
        10,
        M,
        3,
        ("pyfixest",),
        4,
        1500,
        {"firm": 100_000, "day": 1000},
        "y ~ {x} | firm + day",
        {"cluster": "firm"},
    ),
    Workload("groups", 10, M, 5, ("polars-ds",), 3, 1000, {"store": 10_000}, options={"by": "store"}),
]

_PLAIN = Workload("", 10, M, 10)


def _shape(name: str, **changes) -> Workload:
    return replace(_PLAIN, name=name, **changes)


SHAPES = [
    _shape("one-row-group", files=1, rows=10 * M, writer={"row_group_size": 10 * M}),
    _shape("one-file", files=1, rows=10 * M),
    _shape("tiny-row-groups", files=2, rows=2 * M, writer={"row_group_size": 1000}),
    _shape("float32", stored_as="float32"),
    _shape("integer", stored_as="int64"),
    _shape("decimal", rows=M // 2, stored_as="decimal"),
    _shape("nulls", nulls=0.01),
    _shape("zstd", writer={"compression": "zstd"}),
    _shape("5-of-500", rows=100_000, numbers=5, unused=494),
    _shape(
        "many-categories",
        rows=M // 2,
        numbers=2,
        peers=("glum",),
        labels={f"g{j}": 40 for j in range(10)},
        formula="y ~ {x} + " + " + ".join(f"g{j}" for j in range(10)),
    ),
    _shape("transforms", numbers=4, formula="y ~ {x} + x0:x1 + I(x2**2) + sqrt(abs(x3))"),
    _shape("slopes-by-category", numbers=3, peers=("glum",), labels={"g1": 50}, formula="y ~ {x} + g1 + x0:g1"),
    _shape("where", labels={"store": 100}, options={"where": "store = 7"}),
    _shape("skewed", files=40, rows=M // 4, skewed=True),
    _shape("weights", options={"weights": "w"}),
    _shape("cross-validation", rows=M // 4, numbers=20, peers=("scikit-learn",), options={"estimator": "lasso"}),
    _shape("predict", rows=M // 2, via="predict"),
    _shape("s3", rows=M // 10, via="s3"),
    _shape("cluster", peers=("dask by hand",), via="cluster"),
]

_NAMED = {workload.name: workload for workload in GOALS}

# Each pair differs by a factor of ten in one thing.
_TENFOLD: dict[str, tuple[Workload, Callable[[Workload], Workload]]] = {
    "narrow rows": (_NAMED["narrow"], lambda w: replace(w, files=200)),
    "mid rows": (_NAMED["mid"], lambda w: replace(w, files=200)),
    "files": (_NAMED["small-files"], lambda w: replace(w, files=40_000)),
    "terms": (replace(_NAMED["wide"], name="terms", numbers=100), lambda w: _NAMED["wide"]),
    "levels": (replace(_NAMED["categorical"]), lambda w: replace(w, name="levels", labels={**w.labels, "g3": 3000})),
    "absorbed levels": (_NAMED["absorbed"], lambda w: replace(w, name="firms", labels={**w.labels, "firm": M})),
    "groups": (_NAMED["groups"], lambda w: replace(w, name="stores", labels={"store": 100_000})),
}
TENFOLD = {name: (usual, grow(usual)) for name, (usual, grow) in _TENFOLD.items()}

"""Every option, declared once. The keywords, flags, job-file keys and Prefect parameters are all made from these."""

import os
import re
from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from regpipe.catalogue import COVARIANCES, ESTIMATORS, require_compatible
from regpipe.errors import JobError, suggestion

# What an unset option means. The fields themselves stay None, so that `check` can tell what was given.
DEFAULTS: dict[str, Any] = {"vcov": "iid", "penalty": "cv", "l1_ratio": 0.5}


def _help(text: str, *roles: Literal["path", "model"]) -> Meta:
    """A `path` is relative to its job file. A `model` option is part of `model_id`."""
    return Meta(description=text, extra={"roles": roles})


if TYPE_CHECKING:
    EstimatorName = str
    VcovName = str
else:
    EstimatorName = Literal[*ESTIMATORS]
    VcovName = Literal[*(name for name in COVARIANCES if name != "cluster")]  # which has an option of its own

Data = Annotated[str | list[str], _help("Parquet folder, file or glob, or several; local or a URL.", "path")]
Scheduler = Annotated[str | None, _help("A dask scheduler's address. Default: an active dask client, else threads.")]
Threads = Annotated[Annotated[int, Meta(ge=1)] | None, _help("Local threads. Default: all usable cores.")]
Count = Annotated[int, Meta(ge=1)]
Seed = Annotated[int, Meta(ge=0), _help("Seed of the random numbers.")]


class Options(Struct, frozen=True, kw_only=True):
    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check options from any door, and turn paths, dates, arrays and numbers typed as text into their types."""
        for name in values.keys() - set(cls.__struct_fields__):
            raise JobError(f"There is no option {name!r}. {suggestion(name, cls.__struct_fields__)}")
        parsed = {}
        for field in msgspec.structs.fields(cls):
            if field.name in values:
                parsed[field.name] = _convert(field, _plain(values[field.name]))
            elif field.required:
                raise JobError(f"The option {field.name!r} is missing. {describe(field)}")
        options = cls(**parsed)
        options.check()
        return options

    def check(self) -> None:
        """Refuse combinations that make no sense."""

    def with_role(self, role: str) -> dict[str, Any]:
        return {
            field.name: getattr(self, field.name) for field in msgspec.structs.fields(self) if role in _roles(field)
        }


class Job(Options, frozen=True, kw_only=True):
    """Fit a linear model to Parquet data."""

    data: Data
    formula: Annotated[str, _help("The model, such as 'y ~ x + g', 'y ~ .' or 'y ~ x | firm + year'.", "model")]
    out: Annotated[str | None, _help("Where to publish. Without it nothing is written.", "path")] = None
    name: Annotated[str, Meta(min_length=1), _help("The job's name. An `out` belongs to one job.")] = "adhoc"
    where: Annotated[str | None, _help('A SQL condition on the rows, such as "month >= 6".', "model")] = None
    missing: Annotated[Literal["drop", "error"], _help("What to do with a row that has a null or NaN.", "model")] = (
        "drop"
    )
    estimator: Annotated[EstimatorName, _help("How to estimate β.", "model")] = "ols"
    second_moment: Annotated[
        str | list[list[float]] | None,
        _help("A known E[xxᵀ] for `orthogonal`: a Parquet table of term_i, term_j and value.", "path", "model"),
    ] = None
    penalty: Annotated[
        Annotated[float, Meta(ge=0, le=1e300)] | Literal["cv"] | None,
        _help("λ for a penalised estimator, or 'cv' to cross-validate it. Default: cv.", "model"),
    ] = None
    l1_ratio: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None, _help("The lasso's share in `elastic_net`. Default: 0.5.", "model")
    ] = None
    truth: Annotated[str | None, _help("The known β and Σ that `regpipe simulate` wrote.", "path")] = None
    weights: Annotated[str | None, _help("A column of precision weights.", "model")] = None
    vcov: Annotated[VcovName | None, _help("The standard errors. Default: iid.", "model")] = None
    cluster: Annotated[list[str] | None, _help("One or two columns to cluster the errors by.", "model")] = None
    by: Annotated[list[str] | None, _help("Columns whose every group gets its own model.", "model")] = None
    window: Annotated[str | None, _help("Fit only the days before `as_of`, such as '30d' or '4w'.", "model")] = None
    date_column: Annotated[str | None, _help("The date or timestamp that `window` goes by.", "model")] = None
    as_of: Annotated[str | None, _help("An ISO date or time. Default: now, or a flow run's scheduled time.")] = None
    timezone: Annotated[str, _help("The time zone in which days begin; in a job file, the schedule's.")] = "UTC"
    drift_threshold: Annotated[float, Meta(ge=0), _help("The smallest relative change flagged as drift.")] = 0.05
    scheduler: Scheduler = None
    threads: Threads = None

    @property
    def cross_validates(self) -> bool:
        return "penalty" in ESTIMATORS[self.estimator].takes and self.penalty in (None, DEFAULTS["penalty"])

    @property
    def lasso_share(self) -> float:
        given = DEFAULTS["l1_ratio"] if self.l1_ratio is None else self.l1_ratio
        return {"ridge": 0.0, "lasso": 1.0}.get(self.estimator, given)

    @property
    def error_kind(self) -> str:
        """A key of `COVARIANCES`."""
        return "cluster" if self.cluster else self.vcov or DEFAULTS["vcov"]

    @property
    def features(self) -> set[str]:
        """For `require_compatible`: the options that are set, and what follows from them."""
        given = {name for name in self.__struct_fields__ if getattr(self, name) not in (None, "", [])}
        implied = {"standard errors": self.vcov or self.cluster, "cv": self.cross_validates}
        return given | {name for name, holds in implied.items() if holds}

    @property
    def model_options(self) -> dict[str, Any]:
        """Those that define the model and are not at their default, so that a later release can add one."""
        defaults = {field.name: field.default for field in msgspec.structs.fields(self)} | DEFAULTS
        options = self.with_role("model")
        return {name: value for name, value in options.items() if value not in (None, [], defaults[name])}

    @property
    def window_days(self) -> int:
        if not (match := re.fullmatch(r"\s*([1-9]\d{0,4})\s*(d|days?|w|weeks?)\s*", self.window or "", re.IGNORECASE)):
            raise JobError(f"`window` is {self.window!r}. Give a number of days or weeks, such as '30d' or '4w'.")
        return int(match[1]) * (7 if match[2][0] in "wW" else 1)

    def check(self) -> None:
        require_compatible(self.estimator, self.features, self.vcov)
        rules = [
            (len(self.cluster or ()) > 2, "`cluster` takes one or two columns."),
            (len(set(self.cluster or ())) < len(self.cluster or ()), "`cluster` names a column twice."),
            (len(set(self.by or ())) < len(self.by or ()), "`by` names a column twice."),
            (set(self.cluster or ()) & set(self.by or ()), "`cluster` and `by` share a column, which would leave each "
             "group one cluster. Cluster by another column."),
            (bool(self.window) != bool(self.date_column), "`window` and `date_column` go together: give both."),
            (self.scheduler and self.threads, "`threads` does not apply to a cluster. Leave it or `scheduler` out."),
            (not self.data, "`data` is empty. Name a Parquet folder, file or glob."),
        ]  # fmt: skip
        for broken, message in rules:
            if broken:
                raise JobError(message)


class Prediction(Options, frozen=True, kw_only=True):
    """Score Parquet data with a published model."""

    model: Annotated[str, _help("The `out` folder of a fit.", "path")]
    data: Data
    out: Annotated[str, _help("The folder for the scored data. An earlier one there is replaced.", "path")]
    run_id: Annotated[str | None, _help("The run whose model to use. Default: the newest.")] = None
    intervals: Annotated[bool, _help("Add 95% prediction intervals.")] = False
    scheduler: Scheduler = None
    threads: Threads = None


class Simulation(Options, frozen=True, kw_only=True):
    """Write partitioned Parquet with a known β."""

    out: Annotated[str, _help("A new or empty folder.", "path")]
    design: Annotated[
        Literal["gaussian", "signs", "sparse"],
        _help("gaussian: normal x and noise. signs: x and y are ±1. sparse: x is ±10 in 1% of rows, else 0; no noise."),
    ] = "gaussian"
    rows: Annotated[Count, _help("Rows in all.")] = 1_000_000
    terms: Annotated[Count, _help("Columns x1, x2, …")] = 10
    partitions: Annotated[Count, _help("Files.")] = 10
    correlation: Annotated[float, Meta(gt=-1, lt=1), _help("For gaussian: that of neighbouring columns.")] = 0.0
    noise: Annotated[float, Meta(ge=0), _help("For gaussian: the noise's standard deviation.")] = 1.0
    seed: Seed = 0

    def check(self) -> None:
        if self.design != "gaussian" and (self.correlation or self.noise != 1):
            raise JobError("`correlation` and `noise` apply only to `design` gaussian.")


class Study(Options, frozen=True, kw_only=True):
    """Measure regret against n and p by Monte Carlo, beside its closed forms."""

    out: Annotated[str, _help("The folder for study.parquet and study.html.", "path")] = "out/study"
    rows: Annotated[list[Count], Meta(min_length=1), _help("The values of n.")] = msgspec.field(
        default_factory=lambda: [50, 100, 200, 400, 800]
    )
    terms: Annotated[list[Count], Meta(min_length=1), _help("The values of p.")] = msgspec.field(
        default_factory=lambda: [1, 5, 20]
    )
    estimators: Annotated[
        list[Literal["ols", "orthonormal", "orthogonal"]], Meta(min_length=1), _help("The estimators to compare.")
    ] = msgspec.field(default_factory=lambda: ["ols", "orthonormal", "orthogonal"])
    repeats: Annotated[int, Meta(ge=2), _help("Training sets for each point.")] = 1000
    seed: Seed = 0


def parse_path(option: str, value: Any) -> str:
    """A path that is given outside any set of options, checked as theirs are."""
    if not isinstance(path := _plain(value), str):
        raise JobError(f"`{option}` cannot be {value!r:.80}. Give a path or a URL.")
    _refuse_credentials(option, path)
    return path


def describe(field: msgspec.structs.FieldInfo) -> str:
    return str(field.type.__metadata__[-1].description)


def _roles(field: msgspec.structs.FieldInfo) -> tuple[str, ...]:
    return tuple(field.type.__metadata__[-1].extra["roles"])


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _convert(field: msgspec.structs.FieldInfo, value: Any) -> Any:
    if "path" in _roles(field) or field.name == "scheduler":
        for path in value if isinstance(value, list) else [value]:
            _refuse_credentials(field.name, path)
    if isinstance(value, str) and field.name in ("cluster", "by"):
        value = [value]
    choices = _choices(field.type)
    value = _respelt(value, choices) if choices else value
    try:
        if isinstance(value, str) and field.name == "penalty" and value != "cv":
            value = float(value)  # msgspec reads text as a number only where no text is allowed
        return msgspec.convert(value, field.type, strict=False)
    except (msgspec.ValidationError, ValueError) as error:
        offer = f" Choose from {', '.join(map(repr, choices))}." if choices and field.name != "penalty" else ""
        raise JobError(f"`{field.name}` cannot be {value!r:.80}: {error}. {describe(field)}{offer}") from None


def _choices(type_: Any) -> list[str]:
    """The fixed words that an option takes."""
    if get_origin(type_) is Literal:
        return list(get_args(type_))
    return [choice for part in get_args(type_) for choice in _choices(part)]


def _respelt(value: Any, choices: list[str]) -> Any:
    """A choice may come in any case, and is kept in one, so that the case does not make another model."""
    if isinstance(value, list):
        return [_respelt(item, choices) for item in value]
    return value.lower() if isinstance(value, str) and value.lower() in choices else value


def _refuse_credentials(option: str, path: object) -> None:
    if isinstance(path, str) and "://" in path:
        url = urlsplit(path)
        if re.match(r"[^/]*:[^@]*@", path.split("://", 1)[1]) or re.search("sig|secret|token|key=", url.query, re.I):
            raise JobError(
                f"`{option}` holds a credential, which would reach logs and output. Put it in the environment."
            )

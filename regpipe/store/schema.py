"""The stored format: every record under `_state` that a later release must be able to read.

Only this file and `tables.py` say what is stored, so the classes of the maths can change freely. A record is converted
to and from its class by the names of their attributes. When a class renames one, rename it here too, and keep the
stored name with `msgspec.field(name=...)`.

A new field needs a default for the files that lack it. It also needs a new `FORMAT`, as does a new table or column.
"""

from msgspec import Struct

from regpipe.maths.arrays import Array

FORMAT = 2


class Labels(Struct):
    levels: Array
    codes: Array


class Lookup(Struct):
    factors: tuple[str, ...]
    keys: tuple[Labels, ...]
    values: Array


class Block(Struct):
    column: int | None
    factors: tuple[str, ...]
    full: tuple[bool, ...]


class Layout(Struct):
    intercept: bool
    blocks: tuple[Block, ...]
    responses: int
    by: tuple[str, ...]
    absorbed: tuple[str, ...]


class Frame(Struct):
    layout: Layout
    levels: dict[str, Array]
    references: dict[str, int]
    groups: tuple[Labels, ...]
    orders: dict[str, Array] = {}  # since format 2


class Linear(Struct):
    frame: Frame
    coefficients: Array
    effects: tuple[Lookup, ...]


class Covariance(Struct):
    variance: Array
    freedom: Array
    meat: Array | None
    clusters: Array | None


class Uncertainty(Struct):
    root: Array
    covariance: Covariance


class Model(Struct):
    fitted: Linear
    seen: tuple[Lookup, ...]
    second_moment: Array
    uncertainty: Uncertainty | None
    undetermined: Linear | None = None  # since format 2


class Expression(Struct):
    operation: str
    text: str
    arguments: tuple[Expression, ...]


class Column(Struct):
    name: str
    kind: str
    type: str
    seen_in: str
    categorical: bool
    key: str | None
    has_twin: bool
    respelt: bool
    zoned: bool = False  # since format 2
    encoding: str | None = None  # since format 2


class Design(Struct):
    layout: Layout
    numerics: tuple[Expression, ...]
    spellings: tuple[tuple[tuple[str, bool], ...], ...]
    columns: tuple[Column, ...]
    references: dict[str, str]
    weights: str | None
    cluster: tuple[str, ...]


class FittedModel(Struct):
    """`models/<run_id>.model`"""

    design: Design
    model: Model


class Manifest(Struct):
    """`statistics/<run_id>.files`: the files of a run, shard by shard."""

    digests: bytes  # twelve for each file
    folders: Array  # a checksum of each file's folder
    sizes: list[int]  # files in each shard


class Format(Struct):
    """`format.json`"""

    format: int

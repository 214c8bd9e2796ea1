"""Exact least squares on Parquet of any size."""

from importlib import import_module
from typing import TYPE_CHECKING

from regpipe.errors import DataError, JobError, LimitError, RegpipeError, TransientError
from regpipe.version import VERSION as __version__

if TYPE_CHECKING:
    from regpipe.pipeline import fit
    from regpipe.result import Fit, load
    from regpipe.synthetic.simulate import simulate

__all__ = [
    "DataError",
    "Fit",
    "JobError",
    "LimitError",
    "RegpipeError",
    "TransientError",
    "__version__",
    "fit",
    "load",
    "simulate",
]

# Loaded on first use, so that `regpipe --help` imports neither NumPy nor Arrow.
_HOMES = {"fit": "pipeline", "Fit": "result", "load": "result", "simulate": "synthetic.simulate"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'regpipe' has no attribute {name!r}")
    return getattr(import_module(f"regpipe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

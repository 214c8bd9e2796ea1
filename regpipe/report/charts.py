"""A chart as data, which templates/charts.js draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

type Values = Sequence[float | None]


@dataclass(frozen=True)
class Axis:
    title: str = ""
    scale: Literal["linear", "logarithmic"] = "linear"
    percent: bool = False
    labels: Sequence[str] | None = None  # makes it an axis of names
    ticks: Values | None = None


@dataclass(frozen=True)
class Series:
    name: str
    style: Literal["bars", "line", "dashed", "dotted", "dots", "band"]
    y: Values
    x: Values | None = None  # None on an axis of names
    colour: Literal["blue", "red", "green", "amber", "grey"] = "blue"
    low: Values | None = None
    high: Values | None = None
    flagged: Sequence[bool | None] | None = None
    legend: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]

"""Numbers, dates, times and intervals from their text. Each is read whole, or is a ValueError."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

# Python alone would take any character after the date as its separator, and '2024-01-31-05:00' as five o'clock.
_MOMENT = re.compile(r"(?:\d{4}-\d\d-\d\d|\d{8})(?P<time>[ T]\d.*)?")
_AMOUNT = r"([-+]?(?:\d+\.?\d*|\.\d+)) *(week|day|hour|minute|second)s?\b *"
_INTERVAL = re.compile(rf"(?P<amounts>(?:{_AMOUNT})*)(?P<clock>\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)?")
_DECIMAL_DIGITS = 38


def number(digits: str) -> int | float | Decimal:
    if "e" in digits.lower() or len(digits.replace(".", "")) > _DECIMAL_DIGITS:
        return float(digits)
    return int(digits) if digits.isdigit() and int(digits) < 2**63 else Decimal(digits)


def moment(text: str) -> date | datetime:
    """A date if it has no time of day. A time is in UTC, and says so only if an offset moved it there."""
    if not isinstance(parsed := _as_written(text), datetime):
        return parsed
    return parsed.astimezone(UTC) if parsed.utcoffset() else parsed.replace(tzinfo=None)


def timestamp(text: str) -> datetime:
    return datetime.fromisoformat(moment(text).isoformat())


def day(text: str) -> date:
    """The date as it is written, whatever time and offset follow."""
    return date.fromordinal(_as_written(text).toordinal())


def time_of_day(text: str) -> time:
    if (parsed := time.fromisoformat(_in_microseconds(text))).tzinfo:
        raise ValueError(f"{text!r} has an offset, which a time of day cannot take")
    return parsed


def interval(text: str) -> timedelta:
    if not (text and (match := _INTERVAL.fullmatch(_in_microseconds(text).lower()))):
        raise ValueError(f"{text!r} is not an interval in weeks, days, hours, minutes or seconds")
    amounts = re.findall(_AMOUNT, match["amounts"])
    amounts += zip(re.findall("[^:]+", match["clock"] or ""), ("hour", "minute", "second"))
    total = sum((timedelta(**{f"{unit}s": float(count)}) for count, unit in amounts), timedelta())
    if abs(total) >= timedelta(microseconds=2**63):
        raise ValueError(f"{text!r} is too long an interval")
    return total


def _as_written(text: str) -> date | datetime:
    if not (match := _MOMENT.fullmatch(_in_microseconds(text))):
        raise ValueError(f"{text!r} is not a date")
    parsed = datetime.fromisoformat(match[0])
    return parsed if match["time"] else parsed.date()


def _in_microseconds(text: str) -> str:
    if re.search(r"[.,]\d{6}0*[1-9]", text):
        raise ValueError(f"{text!r} is finer than a microsecond")
    return text.strip()

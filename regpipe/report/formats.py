"""Numbers and names as people read them. A null is blank. Each function is also a filter in the templates."""

MAX_NAME = 100


def number(value: float | None, digits: int = 6) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def fixed(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


def count(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'s' * (value != 1)}"


def p_value(value: float | None) -> str:
    return "" if value is None else "<1e-16" if value < 1e-16 else f"{value:.2g}"


def percent(share: float | None) -> str:
    if share is None:
        return ""
    return f"{float(f'{100 * share:.2g}'):,.10f}".rstrip("0").rstrip(".") + "%" if share >= 1e-8 else "0%"


def clip(text: str | None, length: int = MAX_NAME) -> str:
    """Cut from the middle: levels and paths differ at their ends."""
    text = text or ""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"

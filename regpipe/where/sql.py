"""From SQL text to a condition. Every comparison becomes `<` or `=`, so that there are only two to get right."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from typing import Any

from sqlglot import ErrorLevel, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from regpipe.errors import JobError, LimitError
from regpipe.limits import MAX_CONDITION_LENGTH, require_flat
from regpipe.where import constants
from regpipe.where.condition import Condition, column, literal, node

_MAX_DEPTH = 100
_COMPARISONS: dict[type, Callable[[Condition, Condition], Condition]] = {
    exp.LT: lambda left, right: node("<", left, right),
    exp.GT: lambda left, right: node("<", right, left),
    exp.EQ: lambda left, right: node("=", left, right),
    exp.GTE: lambda left, right: node("not", node("<", left, right)),
    exp.LTE: lambda left, right: node("not", node("<", right, left)),
    exp.NEQ: lambda left, right: node("not", node("=", left, right)),
}
_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_UNARY: dict[type, str] = {
    exp.Not: "not",
    exp.Neg: "negate",
    exp.Abs: "abs",
    exp.Lower: "lower",
    exp.Upper: "upper",
    exp.Year: "year",
    exp.Month: "month",
    exp.Day: "day",
    exp.Hour: "hour",
}


class _Dialect(DuckDB):
    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS = ['"', "`"]  # noqa: RUF012 (backticks, as in a formula)


def parse(text: str) -> Condition:
    if len(text) > MAX_CONDITION_LENGTH:
        raise LimitError(f"`where` has {len(text):,} characters; the limit is {MAX_CONDITION_LENGTH:,}. Shorten it.")
    require_flat(text, "`where` condition")
    try:
        return _translate(_syntax_tree(text), 0)
    except SqlglotError as error:
        detail: dict[str, str] = next(iter(getattr(error, "errors", ())), {})
        place = f" at {detail['highlight']!r}, after {detail['start_context']!r}" if detail.get("highlight") else ""
        raise JobError(
            f"`where` has a syntax error{place}. Write SQL, such as: month >= 6 AND carrier <> 'UA'"
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, ArithmeticError) as error:
        raise JobError(
            f"`where` has a constant that cannot be read: {error}. "
            "Write dates like '2024-01-31', and intervals like INTERVAL 12 HOUR."
        ) from None


def _syntax_tree(text: str) -> exp.Expr:
    dialect = _Dialect()
    tokens = dialect.tokenize(text)
    if any(token.token_type == TokenType.SEMICOLON for token in tokens[:-1]):
        raise JobError("`where` is one condition, with no semicolon in it.")
    tree = next(iter(dialect.parser().parse_into(exp.Condition, tokens, text)), None)
    if tree is None:
        raise SqlglotError("There is no condition")
    _require_single_arguments(tokens)
    return tree


def _require_single_arguments(tokens: list[Token]) -> None:
    """sqlglot drops or reorders the arguments of some functions, which leaves no trace in its tree."""
    openers: list[Token | None] = [None]
    for before, token in pairwise([None, *tokens]):
        match token and token.token_type, openers[-1]:
            case TokenType.L_PAREN | TokenType.L_BRACKET, _:
                openers.append(before)
            case TokenType.R_PAREN | TokenType.R_BRACKET, _:
                openers.pop()
            case TokenType.COMMA, Token() as opener if opener.token_type != TokenType.IN:
                raise JobError(
                    f"`where` has several values in the parentheses after {opener.text!r}. Only IN takes a list, and "
                    "each function takes one argument. For a time zone, give an offset: t >= '2024-01-31 00:00-05:00'."
                )


@contextmanager
def _parts_of(sql: exp.Expr) -> Iterator[Callable[[str], Any]]:
    """Hands out what sqlglot found in one piece of syntax. A part that nobody takes is refused, never ignored."""
    untaken = dict(sql.args)
    yield lambda name: untaken.pop(name, None)
    if any(untaken.values()):
        raise _unusable(sql)


def _translate(sql: exp.Expr, depth: int) -> Condition:
    if depth > _MAX_DEPTH:
        raise _too_deep()

    def inner(part: exp.Expr | None) -> Condition:
        if part is None:
            raise _unusable(sql)
        return _translate(part, depth + 1)

    def date_of(value: exp.Expr) -> Condition:
        return literal(constants.day(value.name)) if value and value.is_string else node("date", inner(value))

    def like(part: exp.Expr, escape: Condition) -> Condition:
        with _parts_of(part) as take:
            return _negated_if(take("negate"), node(part.key, inner(take("this")), inner(take("expression")), escape))

    if isinstance(sql, exp.Like | exp.ILike):
        return like(sql, literal(""))
    with _parts_of(sql) as take:
        this = take("this")
        match sql:
            case exp.Paren():
                return inner(this)
            case exp.Column():
                names = filter(None, [take("catalog"), take("db"), take("table"), this])
                return column(".".join(name.name for name in names))
            case exp.Dot() if (struct := inner(this)).operation == "column":
                return column(f"{struct.value}.{inner(exp.Column(this=take('expression'))).value}")
            case exp.Null() | exp.Boolean():
                return literal(this)
            case exp.Literal():
                return literal(this if take("is_string") else constants.number(this))
            case exp.And() | exp.Or():
                take("expression")  # a chain is flattened, because it may be thousands deep
                return node(sql.key, *map(inner, sql.flatten()))
            case exp.Between():
                value, low, high = inner(this), inner(take("low")), inner(take("high"))
                return node("not", node("or", node("<", value, low), node("<", high, value)))
            case exp.In() if options := take("expressions"):
                return node("in", inner(this), *map(inner, options))
            case exp.Is() if isinstance(state := take("expression"), exp.Null | exp.Boolean):
                test = "is null" if isinstance(state, exp.Null) else "is true"
                return _negated_if(take("negate"), node(test, _negated_if(state.this is False, inner(this))))
            case exp.Escape() if isinstance(this, exp.Like | exp.ILike):
                return like(this, inner(take("expression")))
            case exp.Date():
                return date_of(this)
            case exp.Cast():
                match _spelt(take("to")):  # with its modifiers, so that TIMESTAMP(0) is not TIMESTAMP
                    case "DATE":
                        return date_of(this)
                    case "TIMESTAMP" if this.is_string:
                        return literal(constants.timestamp(this.name))
                    case "TIMESTAMPTZ" if this.is_string:  # which says that a column without a zone is in UTC
                        return literal(constants.timestamp(this.name).replace(tzinfo=None))
            case exp.Interval() if this and this.is_string and isinstance(unit := take("unit"), exp.Var | None):
                return literal(_interval(this.name, unit.name if unit else "", take("fraction_in_string")))
            case exp.Extract() if this.name.lower() in ("year", "month", "day", "hour"):
                return node(this.name.lower(), inner(take("expression")))
            case _ if type(sql) in _COMPARISONS:
                _require_unchained(sql)
                return _COMPARISONS[type(sql)](inner(this), inner(take("expression")))
            case _ if type(sql) in _ARITHMETIC:
                return node(_ARITHMETIC[type(sql)], inner(this), inner(take("expression")))
            case _ if type(sql) in _UNARY:
                return node(_UNARY[type(sql)], inner(this))
        raise _unusable(sql)


def _negated_if(negate: object, condition: Condition) -> Condition:
    return node("not", condition) if negate else condition


def _require_unchained(sql: exp.Expr) -> None:
    """`0 < x < 9` would compare true or false with 9, and keep every row."""
    if type(sql.this) in _COMPARISONS or type(sql.expression) in _COMPARISONS:
        raise JobError(f"`where` chains comparisons in {_spelt(sql)}. Join them with AND, as in: 0 < x AND x < 9")


def _interval(count: str, unit: str, quoted_whole: bool) -> timedelta:
    value = constants.interval(f"{count} {unit}".strip())
    if unit and not quoted_whole and float(count) % 1 and not unit.lower().startswith("second"):
        raise JobError(
            f"SQL drops the fraction in INTERVAL {count} {unit}. Write INTERVAL '{count} {unit.lower()}' in `where`."
        )
    return value


def _spelt(sql: exp.Expr) -> str:
    try:
        return sql.sql(dialect=DuckDB, unsupported_level=ErrorLevel.IGNORE)[:80]
    except AttributeError:  # sqlglot parses some calls that it cannot print, such as datetime(t)
        return sql.key.upper()


def _unusable(sql: exp.Expr) -> JobError:
    return JobError(
        f"`where` cannot use {_spelt(sql)}. It takes comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL, LIKE, dates and "
        "arithmetic."
    )


def _too_deep() -> LimitError:
    return LimitError(f"`where` is more than {_MAX_DEPTH} operations deep. Simplify it.")

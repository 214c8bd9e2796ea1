"""From SQL text to a condition. Every comparison becomes `<` or `=`, so that there are only two to get right."""

from datetime import datetime, timedelta
from decimal import Decimal

import sqlglot
from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB

from regpipe.errors import JobError, LimitError
from regpipe.limits import MAX_CONDITION_LENGTH, require_flat
from regpipe.where.condition import Condition, column, literal, moment, node

_MAX_DEPTH = 100
_BINARY: dict[type, str] = {
    exp.LT: "<",
    exp.EQ: "=",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Like: "like",
    exp.ILike: "ilike",
}
_UNARY: dict[type, str] = {
    exp.Not: "not",
    exp.Neg: "negate",
    exp.Abs: "abs",
    exp.Lower: "lower",
    exp.Upper: "upper",
    exp.Date: "date",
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
        statements = sqlglot.parse(text, dialect=_Dialect) if ";" in text else [None]
        if len(statements) > 1:
            raise JobError("`where` is one condition, with no semicolon in it.")
        return _translate(sqlglot.parse_one(text, dialect=_Dialect, into=exp.Condition), 0)
    except sqlglot.errors.SqlglotError as error:
        detail: dict[str, str] = next(iter(getattr(error, "errors", ())), {})
        place = f" at {detail['highlight']!r}, after {detail['start_context']!r}" if detail.get("highlight") else ""
        raise JobError(
            f"`where` has a syntax error{place}. Write SQL, such as: month >= 6 AND carrier <> 'UA'"
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, OverflowError) as error:
        raise JobError(f"`where` has a constant that cannot be read: {error}. Write dates like '2024-01-31'.") from None


def _translate(sql: exp.Expr, depth: int) -> Condition:
    if depth > _MAX_DEPTH:
        raise _too_deep()

    def inner(part: exp.Expr) -> Condition:
        return _translate(part, depth + 1)

    def negated_if(negate: object, condition: Condition) -> Condition:
        return node("not", condition) if negate else condition

    match sql:
        case exp.Paren():
            return inner(sql.this)
        case exp.Column():
            return column(".".join(part.name for part in sql.parts))
        case exp.Null():
            return literal(None)
        case exp.Boolean():
            return literal(sql.this)
        case exp.Literal():
            return literal(sql.this if sql.is_string else _number(sql.this))
        case exp.And() | exp.Or():
            return node(sql.key, *map(inner, sql.flatten()))
        case exp.GT() | exp.LTE():
            return negated_if(isinstance(sql, exp.LTE), node("<", inner(sql.expression), inner(sql.this)))
        case exp.GTE() | exp.NEQ():
            return node("not", node("<" if isinstance(sql, exp.GTE) else "=", inner(sql.this), inner(sql.expression)))
        case exp.Between() if not sql.args.get("symmetric"):
            value = inner(sql.this)
            return node(
                "not", node("or", node("<", value, inner(sql.args["low"])), node("<", inner(sql.args["high"]), value))
            )
        case exp.In() if sql.expressions:
            return node("in", inner(sql.this), *map(inner, sql.expressions))
        case exp.Is() if isinstance(sql.expression, exp.Null):
            return negated_if(sql.args.get("negate"), node("is null", inner(sql.this)))
        case exp.Is() if isinstance(sql.expression, exp.Boolean):
            return negated_if(
                sql.args.get("negate"), node("is true", negated_if(not sql.expression.this, inner(sql.this)))
            )
        case exp.Cast() if sql.to.is_type("date"):
            return node("date", literal(moment(sql.this.name)) if sql.this.is_string else inner(sql.this))
        case exp.Cast() if sql.this.is_string and sql.to.is_type(
            "timestamp", "timestampntz", "timestamptz", "datetime"
        ):
            return literal(datetime.fromisoformat(moment(sql.this.name).isoformat()))
        case exp.Interval() if (unit := sql.text("unit").lower().rstrip("s")) in (
            "week",
            "day",
            "hour",
            "minute",
            "second",
        ):
            return literal(timedelta(**{f"{unit}s": float(sql.this.name)}))
        case exp.Extract() if sql.name.lower() in ("year", "month", "day", "hour"):
            return node(sql.name.lower(), inner(sql.expression))
        case _ if type(sql) in _BINARY:
            return negated_if(sql.args.get("negate"), node(_BINARY[type(sql)], inner(sql.this), inner(sql.expression)))
        case _ if type(sql) in _UNARY:
            return node(_UNARY[type(sql)], inner(sql.this))
    raise JobError(
        f"`where` cannot use {sql.sql(dialect=DuckDB):.80}. It takes comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL, "
        "LIKE, dates and arithmetic."
    )


def _number(digits: str) -> int | float | Decimal:
    if "e" in digits.lower() or len(digits) > 38:
        return float(digits)
    return int(digits) if digits.isdigit() and int(digits) < 2**63 else Decimal(digits)


def _too_deep() -> LimitError:
    return LimitError(f"`where` is more than {_MAX_DEPTH} operations deep. Simplify it.")

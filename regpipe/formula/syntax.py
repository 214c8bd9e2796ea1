"""From text to a tree whose leaves are factors."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, v_args

from regpipe.errors import JobError, LimitError, suggestion
from regpipe.formula.expression import FUNCTIONS, Expression
from regpipe.limits import MAX_FORMULA_LENGTH, require_flat

_NAME = r"[^\W\d][\w.\u0300-\u036f]*"
_GRAMMAR = rf"""
formula: terms "~" terms ["|" terms]
terms: SIGN? crossed (SIGN SIGN? crossed)*
?crossed: interacted (TIMES interacted)*
?interacted: raised (":" raised)*
?raised: atom (_POWER NUMBER)?
?atom: NUMBER -> constant | "." -> everything | "(" terms ")" | column -> factor | call -> factor
     | NAME "(" sum "," NAME "=" level ")" -> with_reference
level: TEXT | SIGN? NUMBER | NAME

?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> binary
?signed: power | SIGN signed -> unary
?power: value | value _POWER signed -> exponent
?value: column | call | NUMBER -> number | "(" sum ")"
call: NAME "(" sum ")"
column: NAME | QUOTED

SIGN: "+" | "-"
TIMES: "*" | "/"
_POWER.2: "**" | "^"
NAME: /{_NAME}/
QUOTED: /`[^`]+`/
TEXT: /'[^']*'|"[^"]*"/
NUMBER.2: /(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?/
%ignore /\s+/
"""
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "**": 4}
_MAX_DEPTH = 200


@dataclass(frozen=True)
class Factor:
    """One variable of a term: an expression, or a column that `C()` made a category."""

    text: str
    expression: Expression
    categorical: bool = False
    reference: str | None = None


@dataclass(frozen=True)
class Formula:
    responses: Tree[Any]
    terms: Tree[Any]
    absorbed: Tree[Any] | None

    def factors(self) -> list[Factor]:
        sides = [side for side in (self.responses, self.terms, self.absorbed) if side]
        return [factor for side in sides for factor in side.scan_values(lambda leaf: isinstance(leaf, Factor))]

    @property
    def has_dot(self) -> bool:
        return has_dot(self.terms)


def parse(text: str) -> Formula:
    if len(text) > MAX_FORMULA_LENGTH:
        raise LimitError(f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}. Try `y ~ .`.")
    require_flat(text, "formula")
    try:
        sides: list[Any] = _parser().parse(text).children
        _require_plain_responses(sides[0])
        return Formula(*sides)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = len(text.rstrip()) if ended else error.pos_in_stream or 0
        before, after = (re.sub(r"\s", " ", part) for part in (text[max(0, at - 40) : at], text[at : at + 40]))
        raise JobError(
            f"The formula {'ends too early' if ended else f'has a syntax error at character {at + 1}'}:\n"
            f"    {before}{after}\n    {' ' * len(before)}^\n"
            "Write it like `y ~ x + log(z) + C(k)`, with backticks around a name that has spaces or symbols."
        ) from None


def as_arithmetic(node: Tree[Any] | Factor) -> str | None:
    """How to say inside I() what a part of a formula looks like. None if it has a category or a dot."""

    def spelt(part: Tree[Any] | Factor | Token, outermost: bool = False) -> str:
        if not isinstance(part, Tree):
            return _spelt(part.expression) if isinstance(part, Factor) else part
        if len(part.children) == 1 and (outermost or isinstance(part.children[0], Factor)):
            return spelt(part.children[0], outermost)
        joint = {"interacted": " * ", "raised": "**"}.get(part.data, " ")
        text = re.sub(r"^([-+]) ", r"\1", joint.join(map(spelt, part.children)))
        return f"({text})" if part.data == "terms" and not outermost else text

    whole = Tree("terms", [node])
    if has_dot(whole) or any(whole.scan_values(lambda leaf: isinstance(leaf, Factor) and leaf.categorical)):
        return None
    return f"I({spelt(node, outermost=True)})"


def has_dot(node: Tree[Any]) -> bool:
    return any(node.find_data("everything"))


def _require_plain_responses(side: Tree[Any]) -> None:
    """Left of ~, the operators of terms look like arithmetic, and would fit something else."""

    def is_plain(part: Tree[Any] | Factor | Token) -> bool:
        if isinstance(part, Tree):
            return part.data == "terms" and len(part.children) == 1 and is_plain(part.children[0])
        return isinstance(part, Factor) or part == "+"

    if all(map(is_plain, side.children)):
        return
    raise JobError(
        "Left of ~, a formula takes only a response, or several joined by `+`. "
        f"Arithmetic goes inside I(), as in {as_arithmetic(side) or 'I(y - z)'}"
        f"{', and a dot goes to the right of ~' if has_dot(side) else ''}."
    )


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="formula", parser="lalr", transformer=_Factors())


@v_args(inline=True)
class _Factors(Transformer[Token, Any]):
    """Builds expressions, and spells each as formulaic does."""

    def column(self, name: Token) -> Expression:
        return Expression("column", name.strip("`"))

    def number(self, digits: Token) -> Expression:
        return Expression("number", repr(int(digits) if digits.isdigit() and len(digits) < 99 else float(digits)))

    def call(self, name: Token, argument: Expression) -> Expression:
        function = name.removeprefix("np.")
        if function not in FUNCTIONS and name != "C":
            raise JobError(f"The formula calls {name}(), which is unknown. {suggestion(name, [*FUNCTIONS, 'C'])}")
        return _node(function, f"{name}({_spelt(argument)})", argument)

    def binary(self, left: Expression, operator: Token, right: Expression) -> Expression:
        level = _PRECEDENCE[operator]
        return _node(str(operator), f"{_spelt(left, level)} {operator} {_spelt(right, level + 1)}", left, right)

    def exponent(self, base: Expression, power: Expression) -> Expression:
        return _node("**", f"{_spelt(base, 5)} ** {_spelt(power, 4)}", base, power)

    def unary(self, sign: Token, operand: Expression) -> Expression:
        return _node("negate", f"-{_spelt(operand, 3)}", operand) if sign == "-" else operand

    def factor(self, expression: Expression) -> Factor:
        if expression.operation == "C":
            return _category(expression.text, expression.arguments[0], None)
        return Factor(expression.text, expression)

    def level(self, *tokens: Token) -> str:
        return repr(tokens[0][1:-1]) if tokens[0].type == "TEXT" else "".join(tokens)

    def with_reference(self, name: Token, argument: Expression, keyword: Token, level: str) -> Factor:
        if (name, keyword) != ("C", "ref"):
            raise JobError(
                f"The formula gives {name}() the option {keyword!s}. The only option is C(column, ref='level')."
            )
        return _category(f"C({_spelt(argument)}, ref={level})", argument, level[1:-1] if level[0] in "'\"" else level)


def _category(text: str, argument: Expression, reference: str | None) -> Factor:
    if argument.operation != "column":
        raise JobError(f"{text} does not name a column. C() takes one column as it is.")
    return Factor(text, argument, True, reference)


def _node(operation: str, text: str, *arguments: Expression) -> Expression:
    if any(argument.operation == "C" for argument in arguments):
        raise JobError(f"{text} does arithmetic on a category. Use `:` to multiply a number by one.")
    node, level = Expression(operation, text, arguments), list(arguments)
    for _ in range(_MAX_DEPTH):
        if not (level := [inner for outer in level for inner in outer.arguments]):
            return node
    raise LimitError(f"An expression in the formula is more than {_MAX_DEPTH} operations deep. Store it as a column.")


def _spelt(expression: Expression, level: int = 0) -> str:
    if expression.operation == "column":
        return expression.text if re.fullmatch(_NAME, expression.text) else f"`{expression.text}`"
    return f"({expression.text})" if _PRECEDENCE.get(expression.operation, 5) < level else expression.text

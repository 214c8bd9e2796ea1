"""From a formula's tree to its terms, and from terms to a coding of full rank. Order and coding are formulaic's."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import product
from typing import Any

from lark import Token, Tree

from regpipe.errors import JobError, LimitError
from regpipe.formula.syntax import Factor, as_arithmetic, has_dot
from regpipe.limits import MAX_INTERACTED_CATEGORIES, MAX_INTERACTED_FACTORS, MAX_TERMS

type Term = tuple[Factor, ...]
"""A product of factors. The intercept is the empty one."""

type Coded = tuple[tuple[Factor, bool], ...]
"""A term's factors, each with whether it keeps all its levels. A number always does."""

_MAX_PRODUCTS = 50 * MAX_TERMS


def expand(side: Tree[Any], everything: list[Factor] | None = None, intercept: bool = False) -> list[Term]:
    """The terms of one side of a formula, lowest degree first. `everything` is what a dot stands for."""

    def terms(node: Tree[Any] | Factor) -> list[Term]:
        if isinstance(node, Factor):
            return [(node,)]
        match node.data, node.children:
            case "everything", _ if everything is not None:
                return _distinct((factor,) for factor in everything)
            case "terms", _:
                return total(node, [], top=False)
            case "interacted" | "crossed", children if repeated := _repeated(children):
                raise _not_arithmetic(f"{repeated.text} crossed with itself is still {repeated.text}", node)
            case "interacted", children:
                return reduce(_interact, map(terms, children))
            case "raised", [base, Token() as power] if power.isdecimal() and float(power):
                own = terms(base)
                raised = reduce(_interact, [own] * int(min(float(power), len(own)))) if own else []
                if len(raised) == len(own) and float(power) > 1 and not has_dot(node):
                    raise _not_arithmetic("a power gives the interactions within a sum, and here it adds none", node)
                return raised
            case "crossed", [first, *rest]:
                result = terms(first)
                for operator, right in zip(rest[::2], map(terms, rest[1::2])):
                    outermost = [tuple(dict.fromkeys(factor for term in result for factor in term))]
                    new = right + _interact(result, right) if operator == "*" else _interact(outermost, right)
                    result = _distinct(result + new)
                return result
        raise JobError(
            "The formula has a number or a dot where it means nothing. 0 and 1 stand alone among the terms, "
            "a dot goes to the right of ~, and arithmetic goes inside I(), as in I(2 * x)."
        )

    def total(node: Tree[Any], start: list[Term], top: bool) -> list[Term]:
        found, adding = {frozenset(term): term for term in start}, True
        before: list[Any] = []
        dotted = has_dot(node)  # then which terms there are depends on the data
        for child in node.children:
            if isinstance(child, Token):
                adding = adding == (child == "+")
                continue
            own: list[Term]
            if top and isinstance(child, Tree) and child.data == "constant" and child.children[0] in ("0", "1"):
                own, adding = [()], adding == (child.children[0] == "1")
            else:
                own = terms(child)
                if not adding and found.keys().isdisjoint(map(frozenset, own)) and not dotted:
                    difference = Tree("terms", [*before, Token("SIGN", "-"), child])
                    raise _not_arithmetic("`-` takes out a term that comes before it, and here none does", difference)
            for term in own:
                if adding:
                    found.setdefault(frozenset(term), term)
                else:
                    found.pop(frozenset(term), None)
            adding, before = True, [child]
        return _distinct(found.values())

    return sorted(total(side, [()] * intercept, top=intercept), key=len)


def _repeated(operands: list[Any]) -> Factor | None:
    counts = Counter(operand for operand in operands if isinstance(operand, Factor))
    return next((factor for factor, count in counts.items() if count > 1), None)


def _not_arithmetic(cause: str, node: Tree[Any]) -> JobError:
    """For an operator that has no effect on the terms, so that arithmetic must have been meant."""
    remedy = f"For arithmetic, write {meant}; otherwise leave" if (meant := as_arithmetic(node)) else "Leave"
    return JobError(f"The formula has an operator that does nothing: {cause}. {remedy} it out.")


def _interact(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > _MAX_PRODUCTS:
        raise too_many_terms()
    return _distinct(tuple(dict.fromkeys(a + b)) for a, b in product(left, right))


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Factor], Term] = {}
    for term in terms:
        if len(term) > MAX_INTERACTED_FACTORS:
            raise LimitError(f"A term multiplies more than {MAX_INTERACTED_FACTORS} factors. Use fewer.")
        found.setdefault(frozenset(term), term)
        if len(found) > MAX_TERMS + 1:
            raise too_many_terms()
    return list(found.values())


def too_many_terms() -> LimitError:
    return LimitError(f"The formula expands to more than {MAX_TERMS:,} terms, which is the limit. Use fewer.")


def code(terms: list[Term], is_category: Callable[[Factor], bool]) -> Iterator[Coded]:
    """Drop reference levels so that no term repeats what the earlier ones span.

    A term spans one piece for each subset of its categories, with their reference levels left out. The pieces that are
    new are then joined wherever a piece and the same piece times a category make that category whole again.
    """
    spanned: set[frozenset[tuple[Factor, bool]]] = set()
    for term in terms:
        if sum(map(is_category, term)) > MAX_INTERACTED_CATEGORIES:
            raise LimitError(f"A term interacts more than {MAX_INTERACTED_CATEGORIES} categories. Use fewer.")
        choices = [[((factor, False),), ()] if is_category(factor) else [((factor, True),)] for factor in term]
        pieces = [piece for choice in product(*choices) if frozenset(piece := sum(choice, ())) not in spanned]
        spanned.update(map(frozenset, pieces))
        yield from _joined(pieces)


def _joined(pieces: list[Coded]) -> list[Coded]:
    kept: list[Coded] = []
    for piece in sorted(pieces, key=len):
        for smaller in kept:
            extra = set(piece) - set(smaller)
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and not next(iter(extra))[1]:
                whole = tuple((factor, full or (factor, full) in extra) for factor, full in piece)
                kept = _joined([*(other for other in kept if other != smaller), whole])
                break
        else:
            kept.append(piece)
    return kept

"""The calculations that can be made from a word problem's own numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from itertools import combinations, permutations
from operator import add, mul, sub, truediv
from typing import NamedTuple

MOST_NUMBERS = 8
"""Eight numbers already give some 3,000 calculations."""

_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?", re.ASCII)
_OPERATIONS = {"+": add, "-": sub, "*": mul, "/": truediv}
_UNRELATED = (Fraction(1009), Fraction(101), Fraction(11))
"""Two formulas that agree on these are one formula."""


class _Formula(NamedTuple):
    """An operation on two operands, each a formula or the place of a number."""

    left: "_Formula | int"
    sign: str
    right: "_Formula | int"


def numbers_in(text: str) -> tuple[str, ...]:
    return tuple(number.replace(",", "") for number in _NUMBER.findall(text))


@lru_cache(maxsize=1024)
def calculations(numbers: tuple[str, ...]) -> dict[str, Fraction]:
    """Those on two or three of the numbers, with their results, less any that is negative.

    Each is written in one way only: there is `2+3`, and no `3+2`. Empty past `MOST_NUMBERS`.
    """
    found: dict[str, Fraction] = {}
    for count in (2, 3) if len(numbers) <= MOST_NUMBERS else ():
        for chosen in combinations(numbers, count):
            values = [Fraction(number) for number in chosen]
            for formula in _formulas(count):
                with suppress(ZeroDivisionError):
                    if (result := _value(formula, values)) >= 0:
                        found[_written(formula, chosen)] = result
    return found


def calculation_of(equation: str, numbers: tuple[str, ...]) -> str | None:
    """The one of the `calculations` that does what an equation such as `* - 10 2 4` does."""
    stack: list[Fraction] = []
    try:
        for item in reversed(equation.split()):
            operation = _OPERATIONS.get(item)
            stack.append(operation(stack.pop(), stack.pop()) if operation else Fraction(item))
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    operands = sorted(numbers_in(equation))
    alike = (
        text
        for text, result in calculations(numbers).items()
        if [result] == stack and sorted(numbers_in(text)) == operands
    )
    return next(alike, None)


@cache
def _formulas(count: int) -> list[_Formula]:
    """Of equal ones, the first is kept: it reads from left to right, in the problem's order."""
    distinct: dict[Fraction, _Formula] = {}
    for formula in _spellings(count):
        distinct.setdefault(_value(formula, _UNRELATED), formula)
    return list(distinct.values())


def _spellings(count: int) -> Iterator[_Formula]:
    steps = [
        (_Formula(first, sign, second), rest)
        for first, second, *rest in permutations(range(count))
        for sign in _OPERATIONS
    ]
    if count == 2:
        yield from (step for step, _ in steps)
    else:
        yield from (_Formula(step, sign, last) for step, (last,) in steps for sign in _OPERATIONS)
        yield from (_Formula(last, sign, step) for step, (last,) in steps for sign in _OPERATIONS)


def _value(formula: _Formula | int, values: Sequence[Fraction]) -> Fraction:
    if isinstance(formula, int):
        return values[formula]
    left, right = _value(formula.left, values), _value(formula.right, values)
    result: Fraction = _OPERATIONS[formula.sign](left, right)
    return result


def _written(formula: _Formula | int, numbers: Sequence[str]) -> str:
    if isinstance(formula, int):
        return numbers[formula]
    left, right = _written(formula.left, numbers), _written(formula.right, numbers)
    if _tightness(formula.left) < _tightness(formula):
        left = f"({left})"
    if _tightness(formula.right) <= _tightness(formula):
        right = f"({right})"
    return f"{left}{formula.sign}{right}"


def _tightness(formula: _Formula | int) -> int:
    return 2 if isinstance(formula, int) else int(formula.sign in "*/")

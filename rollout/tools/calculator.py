"""Arithmetic by recursive descent: the input is never run as code."""

import math
import operator
from collections.abc import Callable

from plangrad.rollout.tools import arithmetic, notation
from plangrad.rollout.tools.arithmetic import CONSTANTS, FUNCTIONS, Number, checked
from plangrad.rollout.tools.base import ToolError

MAX_DEPTH = 50

_END = ""
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_PRODUCTS: dict[str, Callable[[Number, Number], Number]] = {
    "*": operator.mul,
    "of": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "mod": operator.mod,
}


class Calculator:
    name = "calculator"
    description = "evaluate an arithmetic expression"
    parameter = "expression"

    def __call__(self, text: str) -> str:
        try:
            tokens = notation.tokens(text, arithmetic.TAKE_SEVERAL)
            return arithmetic.formatted(_Parser(tokens).evaluate())
        except ZeroDivisionError as error:
            raise ToolError("division by zero") from error
        except OverflowError as error:
            raise ToolError("the number is too large") from error
        except ValueError as error:
            raise ToolError("the result is undefined") from error


class _Parser:
    """Computes as it reads. There is one method for each level of precedence, loosest first."""

    def __init__(self, tokens: list[str]) -> None:
        self._unread = [_END, _END, _END, *reversed(tokens)]  # Room to look ahead.
        self._depth = 0

    def evaluate(self) -> Number:
        value = self._sum()
        if self._peek() != _END:
            raise self._unexpected()
        return value

    def _sum(self) -> Number:
        only_percentages = self._at_lone_percentage()
        value = self._product()
        while sign := self._take("+", "-"):
            is_percentage = self._at_lone_percentage()
            term = self._product()
            # As on a desk calculator, 80 + 15% is 92. But 10% + 15% is 25%.
            if is_percentage and not only_percentages:
                term *= value
            only_percentages &= is_percentage
            value = checked(value + term if sign == "+" else value - term)
        return value

    def _product(self) -> Number:
        value = self._signed()
        while True:
            if symbol := self._take(*_PRODUCTS):
                value = checked(_PRODUCTS[symbol](value, self._signed()))
            elif _opens_factor(self._peek()):  # 2(3 + 4) and 2 pi, but never 2 3.
                value = checked(value * self._signed())
            else:
                return value

    def _signed(self) -> Number:
        # Every recursion passes through here.
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ToolError("the expression is nested too deeply")
        if sign := self._take("+", "-"):
            value = self._signed() if sign == "+" else -self._signed()
        else:
            value = self._power()
        self._depth -= 1
        return value

    def _power(self) -> Number:
        base = self._suffixed()
        return checked(arithmetic.power(base, self._signed())) if self._take("^") else base

    def _suffixed(self) -> Number:
        value = self._atom()
        if self._take("!"):
            value = checked(arithmetic.factorial(value))
        if scale := self._take(*_SCALES):
            value *= _SCALES[scale]
        if self._take("°"):
            value = math.radians(value)
        # Before an operand, % is the remainder.
        if not _opens_operand(self._peek(1)) and self._take("%"):
            value /= 100
        return checked(value)

    def _atom(self) -> Number:
        if notation.NUMBER.fullmatch(self._peek()):
            return arithmetic.literal(self._unread.pop())
        if name := self._take(*CONSTANTS):
            return CONSTANTS[name]
        if name := self._take(*FUNCTIONS):
            return self._call(name)
        if self._take("("):
            value = self._sum()
            self._close_bracket()
            return value
        raise self._unexpected()

    def _call(self, name: str) -> Number:
        arguments = self._arguments() if self._take("(") else [self._signed()]
        try:
            return checked(FUNCTIONS[name](*arguments))
        except TypeError as error:
            raise ToolError(f"wrong number of arguments for {name}") from error

    def _arguments(self) -> list[Number]:
        arguments = [self._sum()]
        while self._take(","):
            arguments.append(self._sum())
        self._close_bracket()
        return arguments

    def _at_lone_percentage(self) -> bool:
        return self._peek(1) == "%" and self._peek(2) in ("+", "-", ")", ",", _END)

    def _close_bracket(self) -> None:
        if self._peek() == _END:
            raise ToolError("a closing bracket is missing")
        if not self._take(")"):
            raise self._unexpected()

    def _peek(self, ahead: int = 0) -> str:
        return self._unread[-1 - ahead]

    def _take(self, *wanted: str) -> str | None:
        return self._unread.pop() if self._peek() in wanted else None

    def _unexpected(self) -> ToolError:
        token = self._peek()
        if token == _END:
            return ToolError("the expression is incomplete")
        if notation.NUMBER.fullmatch(token):
            return ToolError(f"an operator is missing before {token[:20]}")
        return ToolError(f"unexpected '{token[:20]}'; use only numbers and operators")


def _opens_factor(token: str) -> bool:
    return token == "(" or token in CONSTANTS or token in FUNCTIONS


def _opens_operand(token: str) -> bool:
    return _opens_factor(token) or notation.NUMBER.fullmatch(token) is not None

"""The calculator's operations and their limits. Each refuses a vast result before computing it.

Values are exact fractions, so that 0.1 + 0.2 - 0.3 is 0, until a root or a logarithm makes a float.
"""

import math
import statistics
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

Number = Fraction | float

MAX_DIGITS = 1000
SIGNIFICANT_DIGITS = 10
_TOO_LARGE = 10**MAX_DIGITS


def checked(value: Number | int) -> Number:
    """The value, if it is within the limits. A fraction too unwieldy to keep becomes a float."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    if max(abs(value.numerator), value.denominator) >= _TOO_LARGE:
        return float(value)  # Overflows if the value itself is what is large.
    return Fraction(value)


def literal(digits: str) -> Number:
    mantissa, _, exponent = digits.partition("e")
    if len(mantissa) > MAX_DIGITS or abs(float(exponent or 0)) > MAX_DIGITS:
        raise OverflowError
    return checked(Fraction(digits))


def power(base: Number, exponent: Number) -> Number:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if isinstance(base, Fraction) and exponent == int(exponent):
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if abs(int(exponent)) * Fraction(digits) <= MAX_DIGITS:
            return base ** int(exponent)
    if base < 0 and isinstance(exponent, Fraction) and exponent.denominator == 3:
        return math.pow(math.cbrt(base), exponent.numerator)
    return math.pow(base, exponent)


def factorial(n: Number) -> int:
    return math.factorial(_count(n))


def sqrt(x: Number) -> Number:
    if isinstance(x, Fraction):
        root = Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))
        if root * root == x:
            return root
    return math.sqrt(x)


def formatted(value: Number) -> str:
    """A bare number: an exact integer in full, anything else to ten significant digits."""
    if isinstance(value, Fraction) and value.denominator == 1:
        return str(value)
    numerator, denominator = value.as_integer_ratio()
    # Rounding keeps the cents of a large amount, as far as a float can be trusted with them.
    whole_digits = len(str(abs(numerator) // denominator))
    context = Context(prec=max(SIGNIFICANT_DIGITS, min(whole_digits + 2, 15)))
    rounded = context.divide(Decimal(numerator), Decimal(denominator)).normalize(context)
    return format(rounded, "f" if -10 < rounded.adjusted() < 16 else "e")


def _whole(x: Number) -> int:
    if x != int(x):
        raise ValueError
    return int(x)


def _count(x: Number) -> int:
    """A whole number that is small enough to count up to."""
    if abs(float(x)) > 10 * MAX_DIGITS:
        raise OverflowError
    return _whole(x)


def _choose(n: Number, k: Number) -> int:
    smaller = min(k, n - k) if k <= n else k
    return _bounded(math.comb, n, smaller)


def _bounded(ways: Callable[[int, int], int], n: Number, k: Number) -> int:
    """`ways` of picking k of n, which multiplies k numbers of about n's size."""
    if k > n >= 0:
        return 0
    if k * len(str(_whole(n))) > 20 * MAX_DIGITS:
        raise OverflowError
    return ways(_whole(n), _whole(k))


def _round(x: Number, places: Number = 0) -> Fraction:
    """Halves go away from zero, as at school, and not to the even digit, as in Python."""
    step = Fraction(10) ** -_count(places)
    rounded = math.floor(abs(Fraction(x)) / step + Fraction(1, 2)) * step
    return rounded if x > 0 else -rounded


def _sin(x: Number) -> float:
    return _zero_if_noise(math.sin(x), x)


def _cos(x: Number) -> float:
    return _zero_if_noise(math.cos(x), x)


def _zero_if_noise(value: float, angle: Number) -> float:
    """Pi is not exact, so sin(pi) would be 1.2e-16."""
    return 0.0 if abs(value) < min(4 * math.ulp(angle), 1e-12) else value


CONSTANTS: dict[str, Number] = {"pi": math.pi, "e": math.e, "tau": math.tau}

FUNCTIONS: dict[str, Callable[..., Number | int]] = {
    "sqrt": sqrt,
    "cbrt": math.cbrt,
    "pow": power,
    "exp": math.exp,
    "ln": math.log,
    "log": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "atan2": math.atan2,
    "sinh": math.sinh,
    "cosh": math.cosh,
    "tanh": math.tanh,
    "hypot": math.hypot,
    "degrees": math.degrees,
    "radians": math.radians,
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "int": math.trunc,
    "min": lambda *xs: min(xs),
    "max": lambda *xs: max(xs),
    "sum": lambda *xs: sum(xs),
    "mean": lambda *xs: statistics.mean(xs),
    "average": lambda *xs: statistics.mean(xs),
    "median": lambda *xs: statistics.median(xs),
    "gcd": lambda *xs: math.gcd(*map(_whole, xs)),
    "lcm": lambda *xs: math.lcm(*map(_whole, xs)),
    "factorial": factorial,
    "comb": _choose,
    "perm": lambda n, k: _bounded(math.perm, n, k),
}

TAKE_SEVERAL = {
    *("min", "max", "sum", "mean", "average", "median", "gcd", "lcm"),
    *("pow", "atan2", "hypot", "comb", "perm"),
}
"""The functions that always take more than one argument."""

import math
import time
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from plangrad.rollout.tools.arithmetic import FUNCTIONS
from plangrad.rollout.tools.base import ToolError
from plangrad.rollout.tools.calculator import Calculator

calculate = Calculator()
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)

ANSWERS = {
    # Operators and their precedence
    "2*10^3": "2000",
    "2**3**2": "512",
    "-2^2": "-4",
    "2^-2": "0.25",
    "6 × 7 − 8 ÷ 2": "38",
    "3x4": "12",
    "3 X 4": "12",
    "10 - 4 - 3": "3",
    "7 // 2": "3",
    "2(3+4)": "14",
    "(1+2)(3+4)": "21",
    "[1 + 2] * 3": "9",
    "12 times 3 plus 4 squared": "52",
    "5² + 10⁻¹": "25.1",
    "5!": "120",
    "(-8)^(1/3)": "-2",
    # Percentages and remainders
    "15% of 250": "37.5",
    "15 percent of 250": "37.5",
    "250 * 15%": "37.5",
    "15% x 250": "37.5",
    "80 + 15%": "92",
    "80 - 10% - 50%": "36",
    "80 + 15% of 200": "110",
    "200 * (1 + 5%)": "210",
    "10% + 15%": "0.25",
    "17 % 5": "2",
    "20 + 17 % 5": "22",
    "17 % (2 + 3)": "2",
    "17 mod 5": "2",
    # Commas and decoration
    "$1,250.50 * 2 =": "2501",
    "What is 1,000,000 / 8?": "125000",
    "`2 + 2 = ?`": "4",
    "2.5 million / 1e3": "2500",
    "max(1, 2)": "2",
    "max(100,200)": "200",
    "max(1,500, 2)": "1500",
    "sum(1,000,2,500)": "3500",
    "sqrt(1,000,000)": "1000",
    "round(1,234.567, 2)": "1234.57",
    "sum([1, 2, 3])": "6",
    # Functions
    "√16 + 9": "13",
    "2√(9)": "6",
    "2π": "6.283185307",
    "ln(e)": "1",
    "math.log10(1000)": "3",
    "log(8, 2)": "3",
    "sin(pi)": "0",
    "sin(30°)": "0.5",
    "round(2.5)": "3",
    "round(-2.675, 2)": "-2.68",
    "round(1250, -2)": "1300",
    "comb(52, 5)": "2598960",
    "perm(5, 2) + comb(2, 5)": "20",
    "gcd(12, 18) + lcm(4, 6)": "18",
    "mean(1, 2, 6) + median(1, 2, 6)": "5",
    # The form of the result
    "0.1 + 0.2": "0.3",
    "0.1 + 0.2 - 0.3": "0",
    "4000 / 2.0": "2000",
    "2 / 3": "0.6666666667",
    "1 / 8000000": "0.000000125",
    "1 / 3e20": "3.333333333e-21",
    "12345678901.25 + 0.5": "12345678901.75",
    "sqrt(2)^2": "2",
    "-sin(0)": "0",
    "2^100": str(2**100),
    "sqrt(10^60)": str(10**30),
    "(1 + 1/10^6)^(10^6)": "2.718280469",
}


@pytest.mark.parametrize(("expression", "answer"), ANSWERS.items())
def test_reads_arithmetic_as_it_is_written(expression, answer):
    assert calculate(expression) == answer


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "division by zero"),
        ("0^-1", "division by zero"),
        ("tan(90°)", "division by zero"),
        ("sqrt(-1)", "undefined"),
        ("(-4)^0.5", "undefined"),
        ("2.5!", "undefined"),
        ("2 +", "incomplete"),
        ("(2 + 3", "closing bracket"),
        ("2 3", "operator is missing before 3"),
        ("1,23 + 4", "unexpected ','"),
        ("5!!", "unexpected '!'"),
        ("2 + 2 = 5", "unexpected '='"),
        ("population / 2", "unexpected 'population'"),
        ("__import__('os')", "unexpected '_'"),
        ("sqrt(1, 2)", "arguments for sqrt"),
    ],
)
def test_says_what_is_wrong(expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "9**9**9",
        "pow(9, 9^9)",
        "99999999!",
        "(9!)!",
        "1e999999999",
        "10^999 * 10^999",
        "comb(10^900, 5000)",
        "perm(10^9, 10^8)",
        "round(1, 10^9)",
        "exp(1000)",
        pytest.param("9" * 5000, id="digits"),
        pytest.param("(" * 2000 + "1" + ")" * 2000, id="brackets"),
        pytest.param("-" * 2000 + "1", id="signs"),
        pytest.param("√" * 2000 + "1", id="roots"),
    ],
)
def test_refuses_vast_work_at_once(expression):
    start = time.thread_time()
    with pytest.raises(ToolError, match=r"too large|too deeply"):
        calculate(expression)
    assert time.thread_time() - start < 0.5


def combine(parts):
    (left_text, left), symbol, (right_text, right) = parts
    assume(right != 0 or symbol not in "/÷")
    if symbol in "/÷":
        value = left / right
    else:
        value = left + right if symbol == "+" else left - right if symbol in "-−" else left * right
    return f"({left_text} {symbol} {right_text})", value


expressions = st.recursive(
    st.integers(-(10**7), 10**7).map(lambda n: (f"{n:,}", Fraction(n))),
    lambda inner: st.tuples(inner, st.sampled_from("+-−*×x/÷"), inner).map(combine),
    max_leaves=6,
)


@quick
@given(expressions)
def test_agrees_with_exact_arithmetic(case):
    text, value = case
    if value.denominator == 1:
        assert calculate(text) == str(value)
    else:
        assert float(calculate(text)) == pytest.approx(float(value), rel=1e-9, abs=0)


@quick
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_result_can_be_used_in_the_next_call(number):
    result = calculate(repr(number))
    assert math.isclose(float(result), number, rel_tol=1e-9)
    assert Fraction(calculate(result)) == Fraction(result)


pieces = st.sampled_from([*"0129.,+-*/^%!()[]√°²½٣\0\n e", "10^999", "pi", "of", "mod", *FUNCTIONS])


@settings(quick, max_examples=300)
@given(st.lists(pieces, max_size=8).map("".join))
def test_any_input_gives_a_number_or_a_short_error(text):
    try:
        result = calculate(text)
    except ToolError as error:
        assert len(str(error).split()) <= 10
    else:
        assert abs(Fraction(result)) < 10**1001

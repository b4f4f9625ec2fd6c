"""One calculator call, asked for in so many words."""

import math

from ..kinds import Kind, calculator

KINDS = [
    Kind(
        "product",
        choices={"a": range(23, 990), "b": range(12, 99)},
        calls=[calculator("{a} * {b}")],
        answer=lambda s: s.a * s.b,
        wordings=[
            "What is {a} times {b}?",
            "Multiply {a} by {b}.",
            "Find the product of {a} and {b}.",
            "Calculate {a} * {b} for me.",
            "Quick one: how much is {a} x {b}?",
            "If I multiply {a} and {b}, what do I get?",
            "{a} multiplied by {b} equals what?",
            "I need {a} times {b}, please.",
        ],
        dev_wordings=[
            "Take {a} and scale it up by a factor of {b}.",
            "Could you work out {a} lots of {b}?",
        ],
    ),
    Kind(
        "percent",
        choices={"a": range(120, 5000, 10), "p": range(3, 96)},
        decimals=1,
        calls=[calculator("{a} * {p} / 100")],
        answer=lambda s: s.a * s.p / 100,
        wordings=[
            "What is {p}% of {a}?",
            "Find {p} percent of {a}.",
            "Take {a} and give me {p}% of it.",
            "How much is {p} percent of {a}, exactly?",
            "Can you calculate {p}% of {a} for me?",
            "Out of {a}, what does {p}% come to?",
            "{p}% of {a} equals what?",
            "I have a total of {a} and need {p} percent of that.",
        ],
        dev_wordings=[
            "A {p}% slice of {a} would be how big?",
            "Starting from {a}, keep only {p} percent. What is kept?",
        ],
    ),
    Kind(
        "power",
        choices={"a": range(6, 48), "b": range(3, 6)},
        calls=[calculator("{a} ^ {b}")],
        answer=lambda s: s.a**s.b,
        wordings=[
            "What is {a} to the power of {b}?",
            "Raise {a} to the power {b}.",
            "Calculate {a}^{b} for me.",
            "With base {a} and exponent {b}, what is the result?",
            "How much is {a} raised to {b}?",
            "I need the value of {a} ** {b}, please.",
            "{a} to the power {b} equals what?",
            "Use {b} as the exponent on {a}. What do you get?",
        ],
        dev_wordings=[
            "Could you evaluate {a} with an exponent of {b}?",
            "My homework asks for {a} raised to the power of {b}. Help?",
        ],
    ),
    Kind(
        "root",
        choices={"a": [root * root for root in range(14, 200)]},
        calls=[calculator("sqrt({a})")],
        answer=lambda s: math.sqrt(s.a),
        wordings=[
            "What is the square root of {a}?",
            "Find the square root of {a}.",
            "Take {a} and give me its square root.",
            "Which positive number squared gives {a}?",
            "Calculate sqrt({a}) for me.",
            "I need the square root of {a}, please.",
            "{a} is the square of which positive number?",
            "Quick one: how much is root {a}?",
        ],
        dev_wordings=[
            "My homework asks what {a} has as its square root. Help?",
            "What positive number times itself makes {a}?",
        ],
    ),
    Kind(
        "quotient",
        choices={"a": range(400, 9900), "b": range(12, 80)},
        calls=[calculator("{a} / {b}")],
        answer=lambda s: s.a / s.b,
        wordings=[
            "What is {a} divided by {b}?",
            "Divide {a} by {b}.",
            "How many times does {b} go into {a}?",
            "Calculate {a} / {b} for me.",
            "Find the quotient of {a} and {b}.",
            "If I split {a} into {b} equal parts, how big is each?",
            "{a} over {b} equals what?",
            "I need {a} divided by {b}, please.",
        ],
        dev_wordings=[
            "Could you work out how many {b}s fit in {a}?",
            "Take {a} and shrink it by a factor of {b}.",
        ],
    ),
    Kind(
        "scaled_sum",
        choices={"a": range(25, 500), "b": range(14, 300), "c": range(3, 30)},
        calls=[calculator("({a} + {b}) * {c}")],
        answer=lambda s: (s.a + s.b) * s.c,
        wordings=[
            "Add {a} and {b}, then multiply by {c}.",
            "What is ({a} + {b}) * {c}?",
            "Multiply the sum of {a} and {b} by {c}.",
            "What is {c} times the sum of {a} and {b}?",
            "Start with {a}, add {b}, and multiply the result by {c}.",
            "I need {a} plus {b}, all times {c}, please.",
            "If I total {a} and {b} and multiply that by {c}, what do I get?",
            "Calculate {c} x ({a} + {b}) for me.",
        ],
        dev_wordings=[
            "First sum {a} with {b}. Now scale that up by {c}.",
            "Could you increase {a} by {b} and take {c} times the outcome?",
        ],
    ),
]

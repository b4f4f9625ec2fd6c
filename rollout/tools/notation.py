"""Turns arithmetic, as people and models write it, into tokens with one spelling each."""

import re
from collections.abc import Container

NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?")

_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d*)?")
_TOKEN = re.compile(rf"{NUMBER.pattern}|log(?:2|10)(?= *\()|atan2|[a-z]+|//|\S")
_SYMBOLS = str.maketrans("×·⋅∗÷⁄−–—[]{}", "****//---()()", "$€£¥`")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = {
    r"^(?:what is|what's|calculate|compute|=)|[\s=?.]+$|\bmath\.": "",
    r"\*\*|to the power of": "^",
    r"\\times|\\cdot|times|multiplied by": "*",
    r"\\div|divided by": "/",
    r"plus": "+",
    r"minus": "-",
    r"per ?cent": "%",
    r"modulo": " mod ",
    r"squared": "^2",
    r"cubed": "^3",
    r"√|square root of": " sqrt ",
    r"π": " pi ",
    r"degrees\b(?! *\()|deg\b": "°",
}


def tokens(text: str, several_arguments: Container[str]) -> list[str]:
    """The tokens, with thousands commas gone. `several_arguments` names functions like `max`."""
    text = re.sub(r"\( *\[([^][]*)\] *\)", r"(\1)", text)  # sum([1, 2]) is sum(1, 2).
    text = " ".join(text.lower().translate(_SYMBOLS).split()).strip("\"' ")
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda raised: "^" + raised[0].translate(_SUPERSCRIPTS), text)
    for spelling, token in _SPELLINGS.items():
        text = re.sub(spelling, token, text)

    # In max(100,200) a bare comma parts arguments. Not so in max(1,500, 2) or in max(1,000,2).
    always_grouped = re.search(r", |,0\d\d", text)
    found: list[str] = []
    comma_separates = [False]  # One for each open bracket.
    position = 0
    while match := _TOKEN.search(text, position):
        if always_grouped or not comma_separates[-1]:
            match = _GROUPED_NUMBER.match(text, match.start()) or match
        token, position = match[0], match.end()
        if token == "(":
            comma_separates.append(bool(found) and found[-1] in several_arguments)
        elif token == ")" and len(comma_separates) > 1:
            comma_separates.pop()
        found.append("*" if token == "x" else token.replace(",", "") or ",")
    return found

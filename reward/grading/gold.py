"""Gold answers as data sets publish them."""

import re

_FINAL_LINE = re.compile(r"\n#### *(-?[\d.,/]+)\s*\Z")


def has_worked_solution(answer: object) -> bool:
    return isinstance(answer, str) and bool(_FINAL_LINE.search(answer))


def final_answer(answer: str) -> str:
    """GSM8K's worked solutions end in a line such as `#### 72`."""
    return found[1] if (found := _FINAL_LINE.search(answer)) else answer

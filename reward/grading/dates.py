"""Read calendar dates out of lower-case text, in any of the usual orders."""

import re
from dataclasses import astuple, dataclass

_MONTH_NAMES = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split("|"), start=1)}

_NAME = rf"(?P<month>{_MONTH_NAMES})\b"
_MONTH = r"(?P<month>1[0-2]|0?[1-9])"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>\d{4})\b"
_GAP = r"(?: ?, ?| of | |-)"
_ORDERS = [
    re.compile(pattern)
    for pattern in (
        rf"{_NAME} (?:the )?{_DAY}(?:{_GAP}{_YEAR})?",
        rf"{_DAY}{_GAP}{_NAME}(?:{_GAP}{_YEAR})?",
        rf"{_NAME}{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_NAME} {_DAY}",
        rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
        # 03/04/2020 gets one reading, month first: two readings would be two guesses.
        rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
        rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}",
    )
]


@dataclass(frozen=True)
class Date:
    year: int | None
    month: int
    day: int | None

    def __str__(self) -> str:
        return f"{self.year}-{self.month}-{self.day}"

    def is_within(self, other: "Date") -> bool:
        """Whether this date says all that `other` says: 8 March 2018 is within March 2018."""
        parts = zip(astuple(self), astuple(other), strict=True)
        return all(theirs in (None, ours) for ours, theirs in parts)


def read_date(text: str, start: int) -> tuple[Date, int] | None:
    """The date that begins at `start`, and where it ends. A bare year is left as a number."""
    for order in _ORDERS:
        if match := order.match(text, start):
            year, day = (match.groupdict().get(part) for part in ("year", "day"))
            month = _MONTHS.get(match["month"][:3]) or int(match["month"])
            return Date(int(year) if year else None, month, int(day) if day else None), match.end()
    return None

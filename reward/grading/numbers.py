"""Read numbers out of lower-case text, in digits or in words, without evaluating anything."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

FLOAT_NOISE = Fraction(1, 10**9)


@dataclass(frozen=True)
class Number:
    value: Fraction
    step: Fraction = Fraction(0)
    """The last decimal place written (0.01 for 3.33), or 0 where the value is exact."""

    def __str__(self) -> str:
        return str(self.value)

    def matches(self, other: "Number") -> bool:
        """Whether the two are equal, or one is the other rounded to fewer decimals."""
        # An exact value has step 0, so it never counts as the rounded one.
        coarser = self if self.step > other.step else other
        gap = abs(self.value - other.value)
        # With one significant digit, 0.1 would be right for everything from 0.05 to 0.15.
        is_rounded = abs(coarser.value) >= 10 * coarser.step and gap <= coarser.step / 2
        return is_rounded or gap <= min(FLOAT_NOISE, FLOAT_NOISE * abs(coarser.value))

    def as_share(self) -> "Number":
        """The share that this many percent stand for."""
        return Number(self.value / 100, self.step / 100)


def _counting(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(words)})\b"


_ONES = _counting("zero one two three four five six seven eight nine", 0)
_ORDINALS = _counting("first second third fourth fifth sixth seventh eighth ninth tenth", 1)
_TEENS = _counting("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen", 10)
_TEENS |= {"nineteen": 19, "twelfth": 12}
_TEENS |= {f"{word}th": value for word, value in _TEENS.items() if value != 12}
_TENS = _counting("twenty thirty forty fifty sixty seventy eighty ninety", 20, step=10)
_TENS |= {f"{word[:-1]}ieth": value for word, value in _TENS.items()}
_SMALL = {"a": 1} | _ONES | _ORDINALS | _TEENS | _TENS
_LARGE = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES = _LARGE | {"dozen": 12, "hundred": 100, "lakh": 10**5, "crore": 10**7, "bn": 10**9}
_PARTS = {"half": 2, "quarter": 4} | {word: n for word, n in _ORDINALS.items() if n > 2}

_LAST_DIGIT = _any_of(_ONES | _ORDINALS)
_BELOW_100 = rf"(?:{_any_of(_TENS)}(?:[- ]{_LAST_DIGIT})?|{_any_of(_TEENS)}|{_LAST_DIGIT})"
_LEADING_A = rf"a(?= {_any_of(_SCALES)})"
_BELOW_1000 = rf"(?:{_BELOW_100}|{_LEADING_A})(?: hundred\b(?: (?:and )?{_BELOW_100})?)?"
_SPELLED = rf"{_BELOW_1000}(?: {_any_of(_LARGE)},? (?:and )?{_BELOW_1000})*"
_WHOLE = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,3}(?: \d{3})+(?!\d)|\d+)"

_SIGN = re.compile(r"(?<![\w)])(?:(?P<minus>-|minus |negative )|\+)")
# "42k" is a scale, but "42 K" is a temperature and "42m" may be metres.
_SCALE = re.compile(rf"[- ]?(?P<word>{_any_of(_SCALES)})|k\b")
_AND_A_HALF = re.compile(r" and a half\b")


def _from_fraction(match: re.Match[str]) -> Number:
    return Number(int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"])))


def _from_digits(match: re.Match[str]) -> Number:
    digits = re.sub("[, ]", "", match["digits"])
    places = len(digits.partition(".")[2])
    power = Fraction(10) ** int(match["exponent"] or 0)
    step = power / 10**places
    return Number(Fraction(digits) * power, step if places and step < 1 else Fraction(0))


def _from_spelled_fraction(match: re.Match[str]) -> Number:
    return Number(Fraction(_SMALL[match["top"] or "a"], _PARTS[match["part"] or "half"]))


def _from_words(match: re.Match[str]) -> Number:
    total = group = 0
    for word in re.findall(r"\w+", match["whole"]):
        if word in _LARGE:
            total, group = total + group * _LARGE[word], 0
        elif word == "hundred":
            group *= 100
        elif word != "and":
            group += _SMALL[word]
    decimals = "".join(str(_ONES[word]) for word in (match["decimals"] or "").split())
    step = Fraction(1, 10 ** len(decimals)) if decimals else Fraction(0)
    # A closing scale applies to the last group alone: two million three thousand.
    return Number(total + group * _LARGE.get(match["scale"], 1) + int(decimals or 0) * step, step)


_FORMS: dict[str, Callable[[re.Match[str]], Number]] = {
    r"(?:(?P<whole>\d+) (?:and )?)?(?P<top>\d+) ?/ ?(?P<bottom>[1-9]\d*)": _from_fraction,
    # Three digits of exponent cover every float and keep the arithmetic instant.
    rf"(?P<digits>{_WHOLE}(?:\.\d+)?|(?<!\w)\.\d+)"
    r"(?:(?:e| ?[x*] ?10\^)(?P<exponent>[-+]?\d{1,3})(?!\d)|(?:st|nd|rd|th)\b)?": _from_digits,
    rf"(?P<top>a|{_any_of(_ONES)})[- ](?P<part>{'|'.join(_PARTS)})s?\b"
    r"|half\b(?: a\b)?": _from_spelled_fraction,
    rf"(?P<whole>{_SPELLED})"
    rf"(?: point(?P<decimals>(?: {_any_of(_ONES)})+)| (?P<scale>{_any_of(_LARGE)}))?": _from_words,
}
_READERS = [(re.compile(pattern), read) for pattern, read in _FORMS.items()]


def read_number(text: str, start: int) -> tuple[Number, int] | None:
    """The number that begins at `start`, and where it ends."""
    sign = _SIGN.match(text, start)
    for pattern, read in _READERS:
        if match := pattern.match(text, sign.end() if sign else start):
            number, end = _with_suffixes(read(match), text, match.end())
            return Number(-number.value, number.step) if sign and sign["minus"] else number, end
    return None


def _with_suffixes(number: Number, text: str, end: int) -> tuple[Number, int]:
    if half := _AND_A_HALF.match(text, end):
        number, end = Number(number.value + Fraction(1, 2)), half.end()
    # A scaled number is exact: 1.2 million is an integer, and 1,234,567 is another one.
    while scale := _SCALE.match(text, end):
        number, end = Number(number.value * _SCALES.get(scale["word"], 1000)), scale.end()
    return number, end

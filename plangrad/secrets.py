"""Keys come from the environment or from `.env`, and are written nowhere."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from io import StringIO
from pathlib import Path
from urllib.parse import quote, quote_plus

from dotenv import dotenv_values

from plangrad.errors import UserError
from plangrad.textfile import read_text

KEY_FILE = Path(".env")
HIDDEN = "[hidden]"
SHORTEST_HIDDEN = 6  # Hiding a placeholder such as "x" or "EMPTY" would mangle ordinary text.
SHORTEST_GUESSED = 12
KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")

_handed_out: set[str] = set()


def secret(name: str) -> str | None:
    """`.env` is read and not loaded, so its keys reach no child process."""
    value = (os.environ.get(name) or _key_file().get(name) or "").strip()
    if len(value) >= SHORTEST_HIDDEN:
        _handed_out.add(value)
    return value or None


def redact(text: str) -> str:
    """For whatever a service sends back, or an error quotes: both can echo a key.

    A user's tool may read its key by itself, so variables that are named like one are hidden too.
    """
    variables: list[tuple[str, str | None]] = [*os.environ.copy().items()]
    with suppress(UserError):  # This may be on its way to report that very file.
        variables += _key_file().items()
    guessed = (value.strip() for name, value in variables if value and KEY_NAME.search(name))
    keys = _handed_out | {value for value in guessed if len(value) >= SHORTEST_GUESSED}
    spellings = {form for key in keys for form in _spellings(key)}
    for value in sorted(spellings, key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    return text


def _key_file() -> Mapping[str, str | None]:
    return _parsed(read_text(KEY_FILE)) if KEY_FILE.is_file() else {}


@lru_cache(maxsize=1)
def _parsed(text: str) -> Mapping[str, str | None]:
    return dotenv_values(stream=StringIO(text))


def _spellings(key: str) -> set[str]:
    raw = key.encode(errors="replace")
    return {key, quote(raw), quote(raw, safe=""), quote_plus(raw)}

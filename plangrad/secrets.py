"""Keys come from the environment or from `.env`, and are written nowhere."""

import os
from urllib.parse import quote, quote_plus

from dotenv import dotenv_values

HIDDEN = "[hidden]"
SHORTEST_HIDDEN = 6  # Hiding a placeholder such as "x" or "EMPTY" would mangle ordinary text.

_handed_out: set[str] = set()


def secret(name: str) -> str | None:
    """`.env` is read and not loaded, so its keys reach no child process."""
    value = (
        os.environ.get(name) or dotenv_values(".env", encoding="utf-8-sig").get(name) or ""
    ).strip()
    if len(value) >= SHORTEST_HIDDEN:
        _handed_out.update({value, quote(value, safe=""), quote_plus(value)})
    return value or None


def redact(text: str) -> str:
    """For whatever a service sends back, or an error quotes: both can echo a key."""
    for value in sorted(_handed_out.copy(), key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    return text

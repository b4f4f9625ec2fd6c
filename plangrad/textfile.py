"""The one place where a user's bytes become text."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from plangrad.errors import UserError

MAX_FILE_BYTES = 500_000_000


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with no BOM and only `\\n` line ends."""
    # The first encoding that fits wins. Left to judge samples by how much they look like prose,
    # the library takes some valid UTF-8 for Windows-1252, so it gets none worth judging.
    decoded = from_bytes(
        read_bytes(path),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
        threshold=math.inf,
        steps=1,
        chunk_size=1,
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise UserError(f"{path}: binary content or an unknown encoding; save it as UTF-8 text")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise UserError(f"{path}: this is a folder; name a file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from None

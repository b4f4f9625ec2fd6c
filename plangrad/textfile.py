"""The one place where a user's bytes become text."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from plangrad.errors import UserError

MAX_FILE_BYTES = 500_000_000
_BINARY = "binary content or an unknown encoding; save it as UTF-8 text"
_AS_WINDOWS_1252 = "plangrad.windows_1252"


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
        raise UserError(f"{path}: {_BINARY}")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """As `read_text`, for a file of any size: bytes that are not UTF-8 are read as Windows-1252."""
    if not path.is_file():
        raise UserError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        start = file.read(4096)
        file.seek(0)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield io.TextIOWrapper(file, "utf-16", errors="replace")
        elif b"\0" in start:
            raise UserError(f"{path}: {_BINARY}")
        else:
            yield io.TextIOWrapper(file, "utf-8-sig", errors=_AS_WINDOWS_1252)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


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


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else re.sub(r"[\ud800-\udfff]", "\ufffd", text)

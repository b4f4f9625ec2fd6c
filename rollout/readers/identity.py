"""Telling whether a source of data has changed."""

from plangrad.config.sources import Source
from plangrad.files import file_digest


def source_identity(source: Source) -> str:
    return f"file {file_digest(source)[:16]}"

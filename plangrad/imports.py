"""Users' own code, named in the config as `module:function`."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from plangrad.errors import UserError, first_line
from plangrad.files import file_digest


def import_function(path: str, key: str) -> Callable[..., Any]:
    # Last, so that a user's own files cannot shadow an installed package.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function: Callable[..., Any] = resolve_name(path)
    except Exception as error:
        raise UserError(f"{key}: cannot import {path}: {first_line(error)}") from error
    if not callable(function):
        raise UserError(f"{key}: {path} is not a function")
    return function


def code_identity(function: Callable[..., Any]) -> str | None:
    """Of the file that defines a function: editing it retires what the function has made."""
    source = getattr(inspect.getmodule(function), "__file__", None)
    return source and file_digest(Path(source))[:16]

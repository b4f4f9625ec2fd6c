"""The types that settings are made of."""

import re
from collections.abc import Callable
from enum import Enum, auto
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
)

SHIPPED = Path(str(files("plangrad.configs")))
PACK = SHIPPED / "almanac"


class Trait(Enum):
    """Marks a key, in `Annotated`, whose plain value is not what an output depends on."""

    TUNING = auto()
    """It changes only speed, memory or cost, so it may change between attempts at one job."""
    INPUT = auto()
    """It names other outputs, which the plan tracks by their fingerprints."""
    SOURCE = auto()
    """It names data, whose content counts."""
    MODEL = auto()
    """It names a model, whose weights count."""
    CODE = auto()
    """It holds import paths, which are tried before any model loads."""
    TEXT = auto()
    """On the command line it is taken as typed, and not as YAML."""


def _shipped_file(path: PurePath) -> Path | None:
    """`FOLDER:NAME` is a file of a recipe's, in that folder of `configs/`."""
    if path.match("configs/almanac/*.jsonl"):  # As format version 1 stored the pack's files.
        return PACK / path.name
    named = re.fullmatch(r"(\w+):([\w-]+)", str(path))
    if named and (SHIPPED / named[1]).is_dir():
        return SHIPPED / named[1] / f"{named[2]}.jsonl"
    return None


def is_built_in(source: Any) -> bool:
    """Whether a path, or a source that has one, is a file of the built-in task pack."""
    path = getattr(source, "path", source)
    file = _shipped_file(path) if isinstance(path, PurePath) else None
    return file is not None and file.parent == PACK


def _locate(path: Path) -> Path:
    return path if path.exists() else _shipped_file(path) or path.expanduser()


def _as_written(path: Any, as_text: SerializerFunctionWrapHandler) -> Any:
    is_shipped = isinstance(path, Path) and path.parent.parent == SHIPPED
    if is_shipped and path.suffix == ".jsonl":
        return f"{path.parent.name}:{path.stem}"
    return as_text(path)


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


UserPath = Annotated[Path, AfterValidator(_locate), WrapSerializer(_as_written, when_used="json")]
"""A path from the working folder, or a file that ships with plangrad, such as `almanac:dev`."""
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_bool)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_refuse_bool)]
Weight = Annotated[float, Field(ge=0), BeforeValidator(_refuse_bool)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_refuse_bool)]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
    )


class Condition(NamedTuple):
    """`keys` apply only while the value of `switch` passes `test`."""

    switch: str
    test: Callable[[Any], bool]
    keys: tuple[str, ...]


def keys(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


def unset(value: Any) -> bool:
    return not value

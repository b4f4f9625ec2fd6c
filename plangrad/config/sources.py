"""How the config names tasks, corpora and demonstrations: by a path, or by a mapping."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Discriminator, Field, Tag, model_validator

from plangrad.config.base import Count, Fraction, Section, Trait, UserPath
from plangrad.errors import UserError

S = TypeVar("S", bound=Section)
PART_OF_TRAINING_TASKS = Path("tasks.train")
PART_OF_TRAINING_LOGS = Path("train.episodes")


class Selection(Section):
    path: UserPath | None = None
    """A file or a folder. Beside `hub`, it is a local copy that is read in its place."""
    hub: str | None = None
    """The name of a data set on the Hugging Face Hub."""
    revision: str | None = None
    subset: str | None = None
    split: str | None = None
    columns: dict[str, str | tuple[str, ...] | None] = Field(default_factory=dict)
    """For each of our fields, the column or columns that hold it, or null where none does."""
    limit: Count | None = None
    """Read only the first so many records."""
    families: tuple[str, ...] = ()
    """Keep only the tasks of these families; empty is all."""
    part: tuple[Fraction, Fraction] | None = None
    """From where to where to cut a fixed shuffle of the tasks."""
    by: Literal["query", "template"] = "query"
    """Tasks that share this fall in the same part."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key}; a source has {', '.join(cls.model_fields)}")
        return given

    @model_validator(mode="after")
    def _applies(self) -> Self:
        if not (self.path or self.hub):
            raise ValueError("a source needs `path` or `hub`")
        if self.revision and not self.hub:
            raise ValueError("`revision` needs `hub`")
        if self.part and self.part[0] >= self.part[1]:
            raise ValueError("`part` goes from a smaller share to a larger, such as [0, 0.8]")
        if self.by != "query" and not self.part:
            raise ValueError("`by` needs `part`")
        return self

    def __str__(self) -> str:
        part = self.part and f"part {self.part[0]:g} to {self.part[1]:g}"
        details = ", ".join(filter(None, (self.subset, self.split, *self.families, part)))
        return f"{self.path or self.hub}" + (f" ({details})" if details else "")


def _form(value: Any) -> str:
    return "mapping" if isinstance(value, dict | Selection) else "path"


Source = Annotated[
    Annotated[UserPath, Tag("path")] | Annotated[Selection, Tag("mapping")], Discriminator(_form)
]


def selection(source: Source) -> Selection:
    return source if isinstance(source, Selection) else Selection(path=source)


def with_local_copy(config: S, folder: Path | None) -> S:
    """The config with its Hub data set read from `folder`; or, if it names none, its files."""
    if folder is None:
        return config
    sources = [selection(source) for source in _sources(config)]
    names = sorted({source.hub for source in sources if source.hub})
    if len(names) > 1:
        raise UserError(
            f"tasks.folder stands in for one Hub data set; the config names {' and '.join(names)}"
        )
    if names:
        return _moved(config, lambda source: folder if source.hub else None)

    def inside(source: Selection) -> Path | None:
        # Absolute, so that a config which was stored like this is not moved a second time.
        path = source.path and folder.absolute() / source.path
        return path if path and path.is_relative_to(folder.absolute()) else None

    if not any(map(inside, sources)):
        raise UserError("tasks.folder cannot apply: the config names no Hub data set and no file")
    return _moved(config, inside)


def _source_keys(section: Section) -> list[str]:
    """Less a key that stands for another, as `eval.heldout: tasks.train` does."""
    fields = type(section).model_fields
    no_data = (None, PART_OF_TRAINING_TASKS, PART_OF_TRAINING_LOGS)
    return [
        k for k, value in section if Trait.SOURCE in fields[k].metadata and value not in no_data
    ]


def _subsections(section: Section) -> dict[str, Section]:
    return {name: value for name, value in section if isinstance(value, Section)}


def _sources(section: Section) -> Iterator[Source]:
    yield from (getattr(section, name) for name in _source_keys(section))
    for inner in _subsections(section).values():
        yield from _sources(inner)


def _moved(section: S, place: Callable[[Selection], Path | None]) -> S:
    changes: dict[str, object] = {k: _moved(v, place) for k, v in _subsections(section).items()}
    for name in _source_keys(section):
        if path := place(source := selection(getattr(section, name))):
            changes[name] = source.model_copy(update={"path": path})
    return section.model_copy(update=changes)

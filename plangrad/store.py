"""Episodes and scores as Parquet shards, which `datasets.load_dataset` opens as they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import groupby
from pathlib import Path
from types import NoneType, UnionType
from typing import IO, Any, Literal, TypeVar, Union, get_args, get_origin

import pyarrow as pa
import pyarrow.json as arrow_json
import pyarrow.parquet as pq
from pydantic import ValidationError

from plangrad.errors import UserError, first_line
from plangrad.files import atomic
from plangrad.manifest import FORMAT_VERSION, check_version
from plangrad.records import Episode, Group, Record, Score

R = TypeVar("R", bound=Record)
VERSION_KEY = b"plangrad_format_version"
SCALARS = {str: pa.string(), int: pa.int32(), float: pa.float64(), bool: pa.bool_()}


def _arrow_type(annotation: Any) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (present,) = set(arguments) - {NoneType}
        return _arrow_type(present)
    if origin in (Literal, dict):
        return pa.string()
    if origin is tuple:
        return pa.list_(_arrow_type(arguments[0]))
    return SCALARS.get(annotation) or pa.struct(schema_of(annotation))


def schema_of(kind: type[Record]) -> pa.Schema:
    """From the record's types and never from its values, so every shard has the same one."""
    fields = [(name, _arrow_type(field.annotation)) for name, field in kind.model_fields.items()]
    return pa.schema(fields, metadata={VERSION_KEY: str(FORMAT_VERSION)})


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"{index:05d}.parquet"


def shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.parquet"))


def as_table(kind: type[R], records: Sequence[R]) -> pa.Table:
    return pa.Table.from_pylist([record.model_dump() for record in records], schema_of(kind))


def write_shard(path: Path, kind: type[R], records: Sequence[R]) -> None:
    table = as_table(kind, records)
    with atomic(path) as temporary:
        _write_table(table, temporary)


def write_json_lines(target: Path | IO[bytes], kind: type[Record], lines: bytes) -> None:
    """Arrow reads the records' JSON itself, which is far quicker than through Python's objects."""
    schema = schema_of(kind)
    table = schema.empty_table()
    if lines:
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        table = arrow_json.read_json(BytesIO(lines), reading, arrow_json.ParseOptions(schema))
    _write_table(table.replace_schema_metadata(schema.metadata), target)


def _write_table(table: pa.Table, target: Path | IO[bytes]) -> None:
    pq.write_table(table, target, compression="zstd", write_page_checksum=True)


def read_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            stored = (file.schema_arrow.metadata or {}).get(VERSION_KEY)
            check_version(path, stored and int(stored))
            return file.read(columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def read_shard(path: Path, kind: type[R], rows: Sequence[int] | None = None) -> list[R]:
    table = read_table(path)
    # `take` would import pandas, which takes longer than reading a few rows.
    parts = [table] if rows is None else [table.slice(row, 1) for row in rows]
    try:
        return [kind.model_validate(row) for part in parts for row in part.to_pylist()]
    except (pa.ArrowException, ValidationError) as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from error


def read_all(folder: Path, kind: type[R]) -> Iterator[R]:
    for path in shards(folder):
        yield from read_shard(path, kind)


@dataclass(frozen=True)
class ScoredShard:
    episodes: Path
    scores: Path

    def groups(self) -> list[Group]:
        """A task's episodes always lie side by side in one shard."""
        scores = {score.episode_id: score for score in read_shard(self.scores, Score)}
        episodes = read_shard(self.episodes, Episode)
        by_task = (tuple(group) for _, group in groupby(episodes, lambda item: item.task.id))
        return [Group(group, tuple(scores[item.id] for item in group)) for group in by_task]


def scored_shards(episodes: Path, scores: Path) -> list[ScoredShard]:
    return [ScoredShard(path, scores / path.name) for path in shards(episodes)]

"""Queries with their gold answers."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from plangrad.config.sources import Selection, Source, selection
from plangrad.data import layouts
from plangrad.data.choices import OptionGold, chosen_texts, letters_in
from plangrad.data.columns import INFO, Columns, other_columns, warn_once
from plangrad.data.golds import (
    ALIASES,
    ANSWERS,
    GOLD,
    GOLD_FIELDS,
    PARTS,
    SCALE,
    Gold,
    check_no_gold_is_dropped,
    gold_of,
    is_yes_or_no,
)
from plangrad.data.options import OPTIONS, Options, options_of, with_options
from plangrad.data.parts import take_part
from plangrad.data.queries import (
    QUERY,
    check_nothing_is_dropped,
    query_columns,
    query_text,
    wholly_shown,
)
from plangrad.data.row import Column, Row
from plangrad.data.sources import read_source
from plangrad.data.unknown_columns import check_unknown_columns
from plangrad.data.values import plain
from plangrad.errors import UserError
from plangrad.files import digest, file_digest
from plangrad.records import Task

__all__ = [
    "ANSWERS",
    "FIELDS",
    "loose_question_of",
    "query_id",
    "question_of",
    "read_tasks",
    "tasks_with_rows",
]

LABELS: dict[str, Column] = {
    "id": ("id", "task_id", "question_id", "qid"),
    "unanswerable": ("unanswerable", "is_impossible"),
    "family": ("family", "category"),
    "template": ("template",),
    "wording": ("wording",),
    "evidence": ("evidence",),
}
FIELDS: dict[str, Column] = {
    "query": QUERY,
    "options": OPTIONS,
    **dict.fromkeys(GOLD_FIELDS, ()),
    "answers": GOLD,
    "aliases": ALIASES,
    "parts": PARTS,
    "scale": SCALE,
    **LABELS,
    INFO: (),
}

T = TypeVar("T")


class Question(NamedTuple):
    query: str = ""
    options: Options = Options()
    columns: Column = ()
    """Those that it was made from."""


def read_tasks(source: Source, *, for_environment: bool = False) -> list[Task]:
    """An environment is handed the whole row, so its tasks need no query and drop no column."""
    chosen = selection(source)
    if not (chosen.path and chosen.path.is_file()):
        return _read(chosen, for_environment)
    return list(_read_file(chosen.model_dump_json(), file_digest(chosen.path), for_environment))


@lru_cache(maxsize=4)
def _read_file(source: str, content: str, for_environment: bool) -> list[Task]:
    """Once for each `content`, although every round asks for its tasks and for those held out."""
    return _read(Selection.model_validate_json(source), for_environment)


def _read(chosen: Selection, for_environment: bool) -> list[Task]:
    records = read_source(chosen, Columns(chosen, FIELDS))
    found = tasks_with_rows(chosen, records, for_environment=for_environment)
    if not for_environment:
        check_unknown_columns(chosen, Columns(chosen, FIELDS), found)
    return [task for task, _ in take_part(chosen, found)]


def tasks_with_rows(
    source: Selection, records: Iterable[Row], *, for_environment: bool = False
) -> list[tuple[Task, Row]]:
    columns = Columns(source, FIELDS)
    read = loose_question_of if for_environment else question_of
    rows, questions = [], []
    for row in columns.checked(row for record in records for row in layouts.questions(record)):
        rows.append(row)
        questions.append(read(row, columns))
    find_golds = partial(_golds, rows, questions, columns, strict=not for_environment)
    golds = _or(find_golds, [Gold()] * len(rows)) if for_environment else find_golds()
    tasks = [
        (_task(row, columns, question, gold, for_environment), row)
        for row, question, gold in zip(rows, questions, golds, strict=True)
    ]
    return _distinct(tasks, columns, for_environment)


def query_id(query: str) -> str:
    return hashlib.sha256(query.encode()).hexdigest()[:16]


def question_of(row: Row, columns: Columns, *, strict: bool = True) -> Question:
    options = (
        options_of(row, columns) if strict else _or(lambda: options_of(row, columns), Options())
    )
    names = query_columns(row, columns, closed=bool(options.texts) or is_yes_or_no(row))
    if not (text := query_text(row, names)):
        raise columns.missing(row, "query")
    if strict:
        check_nothing_is_dropped(row, columns, names)
    return Question(
        with_options(text, options.texts), options, wholly_shown(row, names) + options.columns
    )


def loose_question_of(row: Row, columns: Columns) -> Question:
    """Empty where the row has none that can be read."""
    return _or(lambda: question_of(row, columns, strict=False), Question())


def _or(read: Callable[[], T], otherwise: T) -> T:
    try:
        return read()
    except UserError:
        return otherwise


def _golds(
    rows: Sequence[Row], questions: Sequence[Question], columns: Columns, *, strict: bool
) -> list[Gold]:
    """With the text of the right option in place of its letter or number."""
    golds, choices = [], []
    for row, (_, options, used) in zip(rows, questions, strict=True):
        gold = gold_of(row, columns, has_options=bool(options.texts))
        if strict:
            check_no_gold_is_dropped(row, columns, gold, used, has_options=bool(options.texts))
        if options.texts:
            # Test splits hide their labels behind -1.
            given = () if gold.texts == ("-1",) and "-1" not in options.texts else gold.texts
            gold = gold._replace(
                texts=tuple(t for text in given for t in letters_in(text, options))
            )
            choices += [OptionGold(row, gold.name, text, options) for text in gold.texts]
        golds.append(gold)
    texts = iter(chosen_texts(choices, columns))
    for number, (gold, question) in enumerate(zip(golds, questions, strict=True)):
        if question.options.texts:
            right = tuple(dict.fromkeys(islice(texts, len(gold.texts))))
            golds[number] = gold._replace(texts=right, in_parts=len(right) > 1)
    return golds


def _task(row: Row, columns: Columns, question: Question, gold: Gold, whole_row: bool) -> Task:
    labels: dict[str, Any] = {}
    for field in LABELS:
        if names := columns.of(row, field):
            read = partial(_label, row, columns, field, names)
            if (label := _or(read, None) if whole_row else read()) is not None:
                labels[field] = label
    if whole_row:
        info = other_columns(row)
    else:
        used = [name for field in labels for name in columns.of(row, field)]
        info = _info(row, [*used, *question.columns, *gold.columns, *layouts.corpus_columns(row)])
    task = Task(
        id=labels.pop("id", "") or (digest(info) if whole_row else query_id(question.query)),
        query=question.query,
        answers=(", ".join(gold.texts),) if gold.in_parts else gold.texts,
        options=question.options.texts,
        parts=gold.texts if gold.in_parts else (),
        info=info,
        **{field: label for field, label in labels.items() if label},
    )
    return task.model_copy(update=layouts.task_details(row, task))


def _label(row: Row, columns: Columns, field: str, names: Column) -> object:
    """None where a column of that name holds something else."""
    if field == "unanswerable":
        return row.flag(names)
    if field == "evidence":
        titles = [title for name in names for title in row.items((name,))]
        are_titles = all(isinstance(title, str) for title in titles) and not row.has(("db_id",))
        return tuple(row.as_text(title, names) for title in titles) if are_titles else None
    text = columns.text(row, field)
    if field == "wording" and (text := text.casefold()) not in ("seen", "unseen", ""):
        raise row.place.error(f"'wording' must be seen or unseen, not {text[:40]!r}")
    return text


def _info(row: Row, used: Sequence[str]) -> dict[str, Any]:
    """An object under `info` is spread out, so that what `plangrad tasks` prints reads back."""
    used = [*used, *(name for name in Task.model_fields if not row.filled((name,)))]
    own = row.value((INFO,))
    if isinstance(own, str):
        with suppress(ValueError, RecursionError):
            own = json.loads(own)
    if isinstance(own, dict):
        return {**other_columns(row, [*used, INFO]), **plain(own)}
    return other_columns(row, used)


def _distinct(
    tasks: Iterable[tuple[Task, Row]], columns: Columns, by_info: bool
) -> list[tuple[Task, Row]]:
    """Without copies. A query that comes again with another gold is a task of its own."""

    def content(task: Task) -> dict[str, Any]:
        # Where there is no gold, a grader goes by the other columns.
        return dict(task) | {"id": ""} | ({INFO: {}} if task.answers and not by_info else {})

    found: dict[str, tuple[Task, Row]] = {}
    copies = []
    for given, row in tasks:
        task = given
        if task.id in found and content(task) != content(found[task.id][0]):
            if _or(partial(columns.text, row, "id"), ""):
                first = found[task.id][1].place
                earlier = first.position + (f" of {first.path}" * (first.path != row.place.path))
                raise row.place.error(
                    f"the id {task.id[:60]!r} is already used on {earlier}; if the column holds "
                    f"no ids, write {columns.advice(row, id=None)}"
                )
            task = task.model_copy(update={"id": digest(content(task))})
        if task.id in found:
            copies.append(row.place)
        else:
            found[task.id] = task, row
    if copies:
        warn_once(
            f"{copies[0].path}, {copies[0].position}: an exact copy of an earlier task is read "
            f"once ({len(copies)} in all)"
        )
    return list(found.values())

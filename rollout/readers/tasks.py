"""Queries with their gold answers."""

import hashlib
from pathlib import Path
from typing import Literal

from plangrad.records import Task
from plangrad.rollout.readers.formats import read_rows
from plangrad.rollout.readers.row import Place, Row

QUERY = ("query", "question", "prompt", "problem", "input")
# Beside a column that says it is the gold, `answer` is usually some model's attempt.
ANSWERS = (
    "gold",
    "gold_answers",
    "gold_answer",
    "golden_answers",
    "ground_truth",
    "correct_answer",
    "expected_answer",
    "answers",
    "answer",
    "target",
)
ALIASES = ("aliases", "answer_aliases")
ID = ("id", "task_id", "question_id", "qid")
UNANSWERABLE = ("unanswerable", "is_impossible")
FAMILY = ("family", "category")
TEMPLATE = ("template",)
WORDING = ("wording",)


def read_tasks(path: Path) -> list[Task]:
    tasks = []
    first_seen: dict[str, Place] = {}
    for row in read_rows(path, [QUERY, ANSWERS, ID, FAMILY]):
        task = _task(row)
        if earlier := first_seen.get(task.id):
            raise row.place.error(
                f"the id {task.id[:60]!r} is already used on {earlier.position}"
                if row.text(ID)
                else f"the same query is on {earlier.position}; remove one, or give each an id"
            )
        first_seen[task.id] = row.place
        tasks.append(task)
    return tasks


def _task(row: Row) -> Task:
    query = row.required_text(QUERY)
    return Task(
        id=row.text(ID) or hashlib.sha256(query.encode()).hexdigest()[:16],
        query=query,
        answers=_answers(row),
        unanswerable=row.flag(UNANSWERABLE),
        family=row.text(FAMILY) or "all",
        template=row.text(TEMPLATE) or None,
        wording=_wording(row),
    )


def _answers(row: Row) -> tuple[str, ...]:
    golds: list[object] = []
    for gold in row.items(ANSWERS) + row.items(ALIASES):
        if isinstance(gold, dict) and "text" in gold:  # SQuAD keeps offsets beside the text.
            golds += Row(row.place, gold.items()).items(("text",))
        else:
            golds.append(gold)
    texts = (row.as_text(gold, ("answers",)) for gold in golds)
    return tuple(dict.fromkeys(filter(None, texts)))


def _wording(row: Row) -> Literal["seen", "unseen"] | None:
    match row.text(WORDING).casefold():
        case "seen":
            return "seen"
        case "unseen":
            return "unseen"
        case "":
            return None
        case other:
            raise row.place.error(f"'wording' must be seen or unseen, not {other[:40]!r}")

"""Queries with the actions that solve them, for the warm start."""

import json
from itertools import chain

from plangrad.config.sources import Source, selection
from plangrad.data import tasks
from plangrad.data.columns import Columns, other_columns
from plangrad.data.derived import derive, is_annotated
from plangrad.data.parts import take_part
from plangrad.data.row import Place, Row
from plangrad.data.sources import read_source
from plangrad.data.values import plain
from plangrad.files import digest
from plangrad.records import ESCALATE, Action, Demonstration, Task

TOOL = ("tool", "action", "name")
INPUT = ("input", "tool_input", "action_input")
REASONING = ("reasoning", "thought")
TAUGHT = ("taught",)
ACTIONS = ("actions", "steps")
FIELDS = {**tasks.FIELDS, "actions": ACTIONS}


def read_demonstrations(source: Source, *, for_environment: bool = False) -> list[Demonstration]:
    """For an environment, the other columns are kept for its `reset`, and no query is needed."""
    chosen = selection(source)
    columns = Columns(chosen, FIELDS)
    rows = read_source(chosen, columns)
    first = next(rows)
    rows = chain([first], rows)
    has_actions = "actions" in columns.mapped or columns.of(first, "actions")
    if not has_actions and is_annotated(first, for_environment=for_environment):
        return derive(chosen, list(rows), for_environment=for_environment)
    found = []
    for row in columns.checked(rows):
        shown = _demonstration(row, columns, for_environment)
        found.append((_as_task(row, columns, shown), shown))
    return [demonstration for _, demonstration in take_part(chosen, found)]


def _as_task(row: Row, columns: Columns, shown: Demonstration) -> Task:
    """So that a part of the demonstrations is cut as the same part of the tasks is."""
    return Task(
        id=columns.text(row, "id") or (digest(shown.info) if shown.info else shown.query),
        query=shown.query,
        template=columns.text(row, "template") or None,
    )


def _demonstration(row: Row, columns: Columns, for_environment: bool) -> Demonstration:
    question = (tasks.loose_question_of if for_environment else tasks.question_of)(row, columns)
    names = columns.of(row, "actions")
    steps = [
        _step(row.place.within(f"action {number}"), fields)
        for number, fields in enumerate(row.items(names), start=1)
    ]
    if not steps:
        raise columns.missing(row, "actions")
    return Demonstration(
        query=question.query,
        actions=tuple(_action(step, for_environment) for step in steps),
        untaught=tuple(
            n for n, step in enumerate(steps) if step.filled(TAUGHT) and not step.flag(TAUGHT)
        ),
        info=other_columns(row, names) if for_environment else {},
    )


def _step(place: Place, fields: object) -> Row:
    if not isinstance(fields, dict):
        raise place.error('an action is an object such as {"tool": "search", "input": "Peru"}')
    return Row(place, ((str(key), value) for key, value in fields.items()))


def _action(step: Row, for_environment: bool) -> Action:
    tool = step.required_text(TOOL)
    # An environment's tool may take nothing. Under any other key, an input would be lost.
    takes_nothing = for_environment and set(step.names) <= {*TOOL, *INPUT, *REASONING, *TAUGHT}
    if isinstance(arguments := step.value(INPUT), dict):  # A typed tool's.
        text = json.dumps(plain(arguments), ensure_ascii=False) if arguments else ""
    elif takes_nothing or tool.casefold() == ESCALATE:
        text = step.text(INPUT)
    else:
        text = step.required_text(INPUT)
    return Action(tool=tool.lower(), input=text, reasoning=step.text(REASONING))

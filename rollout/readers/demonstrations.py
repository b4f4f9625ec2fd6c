"""Queries with the actions that solve them, for the warm start."""

from pathlib import Path

from plangrad.records import ESCALATE, Action, Demonstration
from plangrad.rollout.readers.formats import read_rows
from plangrad.rollout.readers.row import Place, Row
from plangrad.rollout.readers.tasks import QUERY

ACTIONS = ("actions", "steps")
TOOL = ("tool", "action", "name")
INPUT = ("input", "tool_input", "action_input")
REASONING = ("reasoning", "thought")


def read_demonstrations(path: Path) -> list[Demonstration]:
    return [_demonstration(row) for row in read_rows(path, [QUERY, ACTIONS])]


def _demonstration(row: Row) -> Demonstration:
    query = row.required_text(QUERY)
    actions = tuple(
        _action(Place(row.place.path, f"{row.place.position}, action {number}"), fields)
        for number, fields in enumerate(row.items(ACTIONS), start=1)
    )
    if not actions:
        raise row.missing(ACTIONS)
    return Demonstration(query=query, actions=actions)


def _action(place: Place, fields: object) -> Action:
    if not isinstance(fields, dict):
        raise place.error('an action is an object such as {"tool": "search", "input": "Peru"}')
    row = Row(place, ((str(key), value) for key, value in fields.items()))
    tool = row.required_text(TOOL)
    return Action(
        tool=tool.lower(),
        input=row.text(INPUT) if tool.casefold() == ESCALATE else row.required_text(INPUT),
        reasoning=row.text(REASONING),
    )

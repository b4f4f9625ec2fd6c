"""A tool for each game. It is handed the text that the planner was shown, and nothing else."""

import operator
import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from plangrad.rollout.environments.textworld.household import usual_places

GameTool = Callable[[Sequence[str]], dict[str, str]]
"""From what the planner has read, oldest first, to the tool's commands with their replies."""

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": Fraction}
UNITS = {"mg": 1, "g": 10**3, "kg": 10**6, "ml": 1, "l": 10**3, "mm": 1, "cm": 10, "m": 10**3}
"""In the smallest unit of the same kind. A game never mixes kinds."""

_ROOM = re.compile(r"^In the ([^:.]+)(?:: ([^.]+))?\.(?: Exits: ([^.]+))?", re.MULTILINE)
_QUANTITY = re.compile(r"(\d+)([a-z]*) ")


class Room(NamedTuple):
    name: str
    things: list[str]
    exits: dict[str, str]
    """The direction of each neighbour."""


def calculator(seen: Sequence[str]) -> dict[str, str]:
    """Every operation on the problem's two numbers, in both orders, once it has been read."""
    problem = re.search(r"^Problem: \D*(\d+)\D+(\d+)", "\n".join(seen), re.MULTILINE)
    numbers = [int(number) for number in problem.groups()] if problem else []
    return {
        f"calculate {left} {sign} {right}": f"Result: {float(operation(left, right)):g}"
        for left, right in zip(numbers, reversed(numbers), strict=True)
        for sign, operation in OPERATIONS.items()
        if right or sign != "/"
    }


def sorter(seen: Sequence[str]) -> dict[str, str]:
    """The quantities in the room, across units."""
    sizes = {
        thing: int(quantity[1]) * UNITS.get(quantity[2], 1)
        for thing in _latest_room(seen).things
        if (quantity := _QUANTITY.match(thing))
    }
    ascending = sorted(sizes, key=sizes.__getitem__)
    return {"sort ascending": ", ".join(ascending), "sort descending": ", ".join(ascending[::-1])}


def route_finder(seen: Sequence[str]) -> dict[str, str]:
    """The next move on a shortest way to any room, once the map has been read."""
    neighbours: dict[str, list[str]] = defaultdict(list)
    for line in next((text for text in seen if text.startswith("Map\n")), "").splitlines()[1:]:
        room, _, others = line.partition(": ")
        for other in others.split(", "):
            neighbours[room].append(other)
            neighbours[other].append(room)
    moves = _first_moves(neighbours, _latest_room(seen))
    return {
        f"route to {room}": f"Next: move {moves[room]}" if room in moves else "You are there."
        for room in neighbours
    }


def place_finder(seen: Sequence[str]) -> dict[str, str]:
    """For each thing in the room, those of the others in which such a thing is usually kept."""
    things = [thing.removesuffix(" (closed)") for thing in _latest_room(seen).things]
    return {
        f"look up {thing}": ", ".join(usual_places(thing, things)) or "Not known."
        for thing in things
    }


def _latest_room(seen: Sequence[str]) -> Room:
    name, things, exits = _ROOM.findall("\n".join(seen))[-1]
    ways = (way.rpartition(" ") for way in exits.split(", ") if way)
    return Room(name, things.split(", ") if things else [], {room: way for room, _, way in ways})


def _first_moves(neighbours: Mapping[str, Sequence[str]], start: Room) -> dict[str, str]:
    """For each other room, the direction of the exit that leads to it soonest."""
    moves = dict(start.exits)
    waiting = deque(moves)
    while waiting:
        room = waiting.popleft()
        for other in neighbours.get(room, ()):
            if other != start.name and other not in moves:
                moves[other] = moves[room]
                waiting.append(other)
    return moves

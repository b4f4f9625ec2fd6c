"""The fully observed maze of LMRL-Gym (Abdulhai et al.), made anew from its description.

It uses only what your own environment could: see docs/environments.md and docs/benchmarks.md.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from plangrad.records import Action

Cell = tuple[int, int]

PARTS = (
    "#############",
    "#aaaaa#bbbbb#",
    "###a#####b###",
    "###a#####b###",
    "###a#####b###",
    "###ccccccc###",
    "######c######",
    "######c######",
    "######c######",
    "#############",
)
"""`#` is a wall, and each letter is one of the three parts that logged episodes are kept within."""
GOAL = (8, 6)
MOVES = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
MAX_MOVES = 100
FAILURE = -101.0
NO_SUCH_MOVE = -4.0
SOLVER_SHARE = 0.15


class Maze:
    valid_actions = tuple(MOVES)

    def reset(self, row: int, column: int, confined: bool = False) -> str:
        """A `confined` episode is cut off when it leaves the part that it starts in."""
        self._cell = self._start = (row, column)
        if self._cell not in distances() or self._cell == GOAL:
            raise ValueError(f"no episode can start at {self._cell}")
        self._confined, self._rewards = confined, list[float]()
        self.done = self.truncated = self.success = False
        self.step_reward = 0.0
        return describe(self._cell)

    def move(self, direction: str) -> str:
        """Go left, right, up or down."""
        if direction in MOVES:
            self._cell = moved(self._cell, direction)
        self.done = self.success = self._cell == GOAL
        self.step_reward = 0.0 if self.done else -1.0 if direction in MOVES else NO_SUCH_MOVE
        self._rewards.append(self.step_reward)
        has_left = self._confined and _part(self._cell) != _part(self._start)
        self.truncated = has_left or len(self._rewards) >= MAX_MOVES
        return describe(self._cell)

    def get_reward(self) -> float:
        """An episode that may go anywhere and fails gains nothing by having stopped early."""
        paid = sum(self._rewards, 0.0)
        return paid if self.success or self._confined else min(paid, FAILURE)


def mostly_random(messages: Sequence[Mapping[str, str]], actions: Sequence[Action]) -> list[float]:
    """For `collect.action_weights`: a solver's move 15% of the time, and otherwise any."""
    row, column = re.findall(r"You are at (\d+), (\d+)", messages[-1]["content"])[-1]
    cell = int(row), int(column)
    best = min(MOVES, key=lambda direction: distances()[moved(cell, direction)])
    return [(1 - SOLVER_SHARE) / len(MOVES) + SOLVER_SHARE * (a.input == best) for a in actions]


def describe(cell: Cell) -> str:
    walls = ", ".join(direction for direction in MOVES if moved(cell, direction) == cell)
    return "The goal is at {}, {}. You are at {}, {}. Walls: {}.".format(*GOAL, *cell, walls)


def moved(cell: Cell, direction: str) -> Cell:
    down, right = MOVES[direction]
    target = cell[0] + down, cell[1] + right
    return cell if _part(target) == "#" else target


@cache
def distances() -> dict[Cell, int]:
    """The fewest moves to the goal, from each free cell."""
    found, queue = {GOAL: 0}, [GOAL]
    for cell in queue:
        for neighbour in (moved(cell, direction) for direction in MOVES):
            if neighbour not in found:
                found[neighbour] = found[cell] + 1
                queue.append(neighbour)
    return found


def _part(cell: Cell) -> str:
    return PARTS[cell[0]][cell[1]]

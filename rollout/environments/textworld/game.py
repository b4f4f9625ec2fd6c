"""A game with its tool, as a class of the kind that `env.factory` names."""

from collections import Counter
from typing import NamedTuple

from plangrad.errors import UserError
from plangrad.files import digest
from plangrad.rollout.environments.textworld import tools
from plangrad.rollout.environments.textworld.engine import ENGINE, Setup, check_installed
from plangrad.rollout.environments.textworld.wording import shortened
from plangrad.rollout.tools.base import ToolError


class Rules(NamedTuple):
    tool: tools.GameTool
    parameters: str = ""
    quantities_only: bool = False
    """Whether a room lists only the things that come with a number."""


ONE_THING_IN_ONE_ROOM = "numLocations=1,numItemsToPutAway=1,includeDoors=0,limitInventorySize=0"
GAMES = {
    "arithmetic": Rules(tools.calculator, quantities_only=True),
    "sorting": Rules(tools.sorter, quantities_only=True),
    "twc": Rules(tools.place_finder, ONE_THING_IN_ONE_ROOM),
    "mapreader": Rules(tools.route_finder),
}
FOLDS = {"train": range(1000), "dev": range(10_000, 11_000), "test": range(20_000, 21_000)}
"""The package's seeds for each."""
REMINDERS = ("look around", "inventory", "task")
"""These only say again what the planner's prompt already holds."""
LOOP = 3
"""An episode is cut off when it gives the same command in the same state this many times."""


class TextWorld:
    def __init__(self, game: str, tool: bool = True) -> None:
        if game not in GAMES:
            raise UserError(f"env.args: game is {game!r}, and not one of {', '.join(GAMES)}")
        check_installed()
        ENGINE.start()
        self._game, self._rules, self._has_tool = game, GAMES[game], tool

    def reset(self, seed: int) -> str:
        fold = next((name for name, seeds in FOLDS.items() if seed in seeds), None)
        if fold is None:
            known = ", ".join(f"{seeds[0]} to {seeds[-1]}" for seeds in FOLDS.values())
            raise UserError(f"TextWorldExpress has no game with the seed {seed!r}: it has {known}")
        self._setup = Setup(self._game, self._rules.parameters, fold, seed)
        self._commands: tuple[str, ...] = ()
        self._seen: list[str] = []
        self._last_asked: str | None = None
        self._tries = Counter[tuple[str, str]]()
        self.step_reward, self.truncated = 0.0, False
        room = self._observe()
        return f"{self._scene.task}\n{room}"

    def act(self, command: str) -> str:
        """play one command"""
        if command not in self.valid_actions:
            raise ToolError("you cannot do that now")
        self._tries[self.state_key, command] += 1
        self.truncated = self._tries[self.state_key, command] >= LOOP
        if command in self._tool_replies:
            self._last_asked = command
            return self._tool_replies[command]
        before = self.get_reward()
        self._commands += (command,)
        text = self._observe()
        self.step_reward = self.get_reward() - before
        if self._last_asked and command.startswith("move "):  # A route holds until the next.
            return f"{text}\n{self._tool_replies[self._last_asked]}"
        return text

    def get_reward(self) -> float:
        return max(self._scene.score, 0.0)

    def _observe(self) -> str:
        self._scene = scene = ENGINE.scene(self._setup, self._commands)
        text = shortened(scene.observation, quantities_only=self._rules.quantities_only)
        self._seen.append(text)
        self._tool_replies = self._rules.tool(self._seen) if self._has_tool else {}
        own = [command for command in scene.commands if command not in REMINDERS]
        self.valid_actions = [*own, *self._tool_replies]
        self.state_key = digest([scene.room, scene.inventory, self.valid_actions])
        self.done = scene.is_over
        return text

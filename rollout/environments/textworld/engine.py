"""The games' engine: one JVM for each process, which all its episodes share.

A game follows from its seed and its commands, so the engine keeps no episode's state and replays
them. That takes milliseconds, where a JVM for each episode would take seconds and 150 MB.
"""

import atexit
import json
import os
import shutil
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from plangrad.errors import Outage, UserError, first_line

# The engine does little, so the JVM's slower compiler and its parallel collector cost more than
# they save.
JAVA_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Setup(NamedTuple):
    game: str
    parameters: str
    fold: str
    seed: int


class Scene(NamedTuple):
    """What the game shows a player. It holds nothing of the solution."""

    task: str
    observation: str
    room: str
    inventory: str
    commands: tuple[str, ...]
    score: float
    """From 0 to 1, or -1 once the game is lost."""
    is_over: bool


def check_installed() -> None:
    if not find_spec("textworld_express"):
        raise UserError("TextWorldExpress needs an extra: pip install 'plangrad[textworld]'")
    _find_java()


def _find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if java is None:
        place = f"in JAVA_HOME, {home}" if home else "on the PATH"
        raise UserError(
            f"TextWorldExpress needs Java, and there is none {place}: install a runtime, such as "
            "Debian's default-jre-headless"
        )
    return java


class _Jvm:
    """The package's own wrapper would open it to every local user, and takes no options."""

    def __init__(self) -> None:
        from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
        from textworld_express.constants import BASEPATH, JAR_PATH

        java = _find_java()
        try:
            port, token, self.process = launch_gateway(
                java_path=java,
                javaopts=JAVA_OPTIONS,
                classpath=JAR_PATH,
                cwd=BASEPATH,
                enable_auth=True,
                die_on_exit=True,  # When its input closes, and so even after we are killed.
                create_new_process_group=True,  # Ctrl-C is for us.
                return_proc=True,
            )
        except ValueError as error:  # It printed no port.
            raise UserError(f"TextWorldExpress needs Java, and {java} does not start") from error
        parameters = GatewayParameters(port=port, auth_token=token)
        self._gateway = JavaGateway(gateway_parameters=parameters)
        self._games: dict[tuple[str, str], Any] = {}
        atexit.register(self.close)

    def replay(self, setup: Setup, commands: tuple[str, ...]) -> Scene:
        game = self._loaded(setup.game, setup.parameters)
        with_gold_path = False
        reply = game.generateNewGameJSON(setup.seed, setup.fold, with_gold_path)
        for command in commands:
            reply = game.stepJSON(command)
        state = json.loads(reply)
        return Scene(
            task=game.getTaskDescription(),
            observation=state["observation"],
            room=state["look"],
            inventory=state["inventory"],
            commands=tuple(sorted(set(state["validActions"]))),
            score=state["score"],
            is_over=state["tasksuccess"] or state["taskfailure"] or state["score"] >= 1,
        )

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._gateway.close()

    def _loaded(self, name: str, parameters: str) -> Any:
        if (name, parameters) not in self._games:
            game = self._gateway.jvm.textworldexpress.runtime.PythonInterface()
            if refusal := game.load(name, parameters):
                raise Outage(refusal)
            self._games[name, parameters] = game
        return self._games[name, parameters]


class Engine:
    """It starts its JVM when first asked, and again if that has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jvm: _Jvm | None = None
        # The episodes of a group are mostly in the same few states.
        self._replay = lru_cache(maxsize=1024)(self._ask_jvm)

    def start(self) -> None:
        with self._lock:
            self._running()

    def scene(self, setup: Setup, commands: tuple[str, ...]) -> Scene:
        with self._lock:
            return self._replay(setup, commands)

    def _running(self) -> _Jvm:
        if self._jvm is None or self._jvm.process.poll() is not None:
            self._jvm = _Jvm()
        return self._jvm

    def _ask_jvm(self, setup: Setup, commands: tuple[str, ...]) -> Scene:
        from py4j.protocol import Py4JError

        try:
            return self._running().replay(setup, commands)
        except Py4JError as error:
            raise Outage(f"TextWorldExpress failed: {first_line(error)}") from error


ENGINE = Engine()

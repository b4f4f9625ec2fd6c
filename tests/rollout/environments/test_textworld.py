"""TextWorldExpress, on the real package and a real JVM."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time

import pytest

from plangrad.config.loader import load_config
from plangrad.errors import UserError
from plangrad.pipelines.jobs.heldout import demonstrations, evaluation_tasks, training_tasks
from plangrad.records import Task
from plangrad.rollout.agent import play
from plangrad.rollout.environments.textworld import TextWorld, tools
from plangrad.rollout.environments.textworld.engine import ENGINE
from plangrad.rollout.environments.textworld.game import GAMES, REMINDERS
from tests.rollout.environments.worlds import factory, results, shown

pytestmark = pytest.mark.skipif(
    not (shutil.which("java") or {"JAVA_HOME", "CI"} & os.environ.keys()), reason="needs Java"
)


def game(name, **args):
    env = {"factory": f"{TextWorld.__module__}:TextWorld", "args": {"game": name, **args}}
    return factory(env, max_turns=50)


def commands(*texts, seed=0):
    return shown(*(f"act {text}" for text in texts), seed=seed)


@pytest.mark.parametrize("name", GAMES)
def test_a_recipe_has_four_winning_demonstrations_and_the_papers_test_games(name):
    config = load_config(f"twx-{name}")
    lessons = demonstrations(config)
    with factory(config.env.model_dump(), max_turns=config.agent.max_turns) as agents:
        episodes = agents.replay(lessons)
    assert [(e.ending, e.environment.reward) for e in episodes] == [("done", 1)] * 4
    assert all(call.result.ok for e in episodes for step in e.steps for call in step.calls)
    assert max(int(item.info["seed"]) for item in [*lessons, *training_tasks(config)]) < 1000
    tested = [int(task.info["seed"]) for task in evaluation_tasks(config, "heldout")]
    assert tested == list(range(20_000, 20_100))


@pytest.fixture(scope="module")
def official():
    from textworld_express import TextWorldExpressEnv

    return TextWorldExpressEnv()


@pytest.mark.parametrize("name", GAMES)
def test_episodes_that_share_the_jvm_go_as_they_do_in_the_packages_own_wrapper(name, official):
    folds = {3: "train", 7: "train", 10_001: "dev", 20_999: "test"}
    tasks = {f"{s}/{n}": Task(id=str(s), query="", info={"seed": s}) for s in folds for n in (1, 2)}
    with game(name, tool=False) as agents:
        episodes = play(agents.random_agent(), tasks)
    official.load(name, GAMES[name].parameters)
    for episode in episodes:
        seed = episode.task.info["seed"]
        _, info = official.reset(seed, folds[seed])
        assert episode.opening.startswith(info["taskDescription"])
        for step in episode.steps:
            offered = {action.input for action in step.valid_actions}
            assert offered == set(info["validActions"]) - set(REMINDERS)
            _, _, done, info = official.step(step.action.input)
        assert (episode.ending == "done") == done
        assert episode.environment.reward == max(info["score"], 0)
        assert sum(step.reward for step in episode.steps) == pytest.approx(max(info["score"], 0))


@pytest.mark.parametrize("name", GAMES)
def test_a_short_room_names_all_that_can_be_taken(name):
    world = TextWorld(name)
    for seed in range(30):
        room = world.reset(seed).splitlines()[-1]
        things = re.split(r": |, |\.", room)
        takes = [text[5:] for text in world.valid_actions if text.startswith("take ")]
        assert set(takes) - {"math problem"} <= set(things)


def test_a_tool_knows_nothing_until_the_planner_has_read_it():
    with game("arithmetic") as agents:
        sums = ["calculate 22 / 11", "take math problem", "read math problem"]
        sums += ["calculate 11 - 22", "calculate 11 / 22", "take 6 oranges", "put 6 oranges in box"]
        (lost,) = agents.replay([commands(*sums)])
    assert results(lost)[0] == "you cannot do that now"
    assert results(lost)[2:5] == ["Problem: divide 22 by 11.", "Result: -11", "Result: 0.5"]
    assert (lost.ending, lost.environment.reward) == ("done", 0)
    world = TextWorld("mapreader")
    world.reset(3)
    assert "route to alley" not in world.valid_actions
    world.act("read map")
    assert world.act("route to alley") == "Next: move north"
    assert world.act("move north").endswith("alley east, garage west.\nNext: move east")
    assert world.act("move east").endswith("\nYou are there.")


def test_the_sorter_converts_units():
    replies = tools.sorter(["In the street: 2m of oak, 30cm of oak, 41mm of wood, 9cm of oak."])
    assert replies["sort ascending"] == "41mm of wood, 9cm of oak, 30cm of oak, 2m of oak"
    assert replies["sort descending"].startswith("2m of oak, 30cm")


def test_a_route_is_a_shortest_one():
    draw = random.Random(0)
    for _ in range(20):
        size = draw.randrange(3, 12)
        ring = "\n".join(["Map", *(f"room {n}: room {(n + 1) % size}" for n in range(size))])
        start, goal = draw.sample(range(size), 2)
        here, moves = start, 0
        while here != goal:
            ways = {"east": (here + 1) % size, "west": (here - 1) % size}
            room = f"In the room {here}. Exits: room {ways['east']} east, room {ways['west']} west."
            reply = tools.route_finder([ring, room])[f"route to room {goal}"]
            here, moves = ways[reply.removeprefix("Next: move ")], moves + 1
        assert moves == min((goal - start) % size, (start - goal) % size)


def test_the_look_up_names_only_places_in_the_room():
    replies = tools.place_finder(["In the hall: bed, wardrobe (closed), dirty socks, anvil."])
    assert (replies["look up dirty socks"], replies["look up anvil"]) == ("wardrobe", "Not known.")


def test_a_loop_is_cut_off_and_keeps_its_score():
    loop = ["take clean brown shirt", *["open wardrobe", "close wardrobe"] * 9]
    with game("twc") as agents:
        (episode,) = agents.replay([commands(*loop)])
    assert (episode.ending, len(episode.steps), episode.environment.reward) == ("truncated", 6, 0.5)


def test_what_is_missing_or_unknown_gets_one_line(monkeypatch, tmp_path):
    with pytest.raises(UserError, match="'chess', and not one of arithmetic"):
        game("chess")
    with game("twc") as agents, pytest.raises(UserError, match="no game with the seed 5000"):
        agents.replay([commands("look up bed", seed=5000)])
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"^TextWorldExpress needs Java, and there is none on the"):
        game("twc")
    monkeypatch.setitem(sys.modules, "textworld_express", None)
    with pytest.raises(UserError, match=r"pip install 'plangrad\[textworld\]'"):
        game("twc")


def test_an_episode_outlives_its_jvm():
    world = TextWorld("sorting")
    world.reset(999)
    smallest = world.act("sort ascending").split(", ")[0]
    world.act(f"take {smallest}")
    ENGINE._jvm.close()
    world.act(f"put {smallest} in box")
    assert world.get_reward() > 0


@pytest.mark.parametrize("end", ["pass", "os.kill(os.getpid(), 9)"])
def test_no_jvm_is_left_running(end):
    program = f"import os; from {type(ENGINE).__module__} import ENGINE; ENGINE.start(); "
    program += f"print(ENGINE._jvm.process.pid, flush=True); {end}"
    jvm = int(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout)
    deadline = time.monotonic() + 30
    while is_running(jvm):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_running(process):
    """One whose parent was killed may wait a long time to be reaped."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return bool(state.strip()) and b"Z" not in state


def test_a_recipe_runs_from_any_folder(tiny_model, tmp_path, monkeypatch):
    from plangrad.pipelines.commands.cli import main

    monkeypatch.chdir(tmp_path)
    small = ["rounds=1", "warmstart.epochs=1", "warmstart.limit=1", "collect.tasks=2"]
    small += ["eval.heldout=textworld:dev", "eval.limit=2", "agent.max_new_tokens=64"]
    small += [f"model.name={tiny_model('llama').name}", "model.dtype=float32", "track.wandb=false"]
    assert main(["run", "twx-arithmetic", "agent.max_turns=6", *small]) == 0
    summary = json.loads((tmp_path / "runs/twx-arithmetic/summary.json").read_text())
    assert [summary[name]["heldout"]["total"] for name in ("base", "warmstart", "final")] == [2] * 3

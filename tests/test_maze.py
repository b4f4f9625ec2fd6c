import json
from statistics import fmean

import pytest

from plangrad.config.loader import load_config
from plangrad.lm.model import load_chat
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.heldout import evaluation_tasks, training_tasks
from plangrad.records import Action, Episode, Step, ToolCall, ToolResult
from plangrad.rollout.environments.maze import MOVES, Maze, distances, mostly_random, moved
from plangrad.rollout.prompts.memory import Memory
from plangrad.store import read_all
from plangrad.train.valued import read_values
from tests import tiny
from tests.episodes import facts

ACTIONS = [Action(tool="move", input=direction) for direction in MOVES]


def solve(maze, **row):
    """Takes the data policy's likeliest move."""
    seen = maze.reset(**row)
    while not (maze.done or maze.truncated):
        weights = mostly_random([{"content": seen}], ACTIONS)
        assert sorted(weights) == pytest.approx([0.2125] * 3 + [0.3625])
        seen = maze.move(ACTIONS[weights.index(max(weights))].input)
    return maze.get_reward()


def test_the_recipe_and_the_maze_keep_to_the_protocol():
    config, maze = load_config("maze"), Maze()
    starts = evaluation_tasks(config, "heldout")
    assert (len(training_tasks(config)), len(starts), config.eval.samples) == (1240, 25, 32)
    returns = [solve(maze, row=task.info["row"], column=task.info["column"]) for task in starts]
    assert fmean(returns) == pytest.approx(-6.84)
    assert (solve(maze, row=1, column=1, confined=True), maze.success) == (-6, False)
    maze.reset(1, 1)
    assert maze.get_reward() == -101, "giving up at once is no better than failing"
    for _ in range(100):
        assert not maze.truncated and "You are at 1, 1." in maze.move("up")
    assert maze.truncated and maze.get_reward() == -101


def test_iql_stitches_a_way_that_no_episode_took(tmp_path):
    model = tiny.write_model(tmp_path / "model", "llama", hidden_size=128)
    small = (
        "collect.tasks=150",
        "train.epochs=1",
        "eval.limit=1",
        "eval.samples=2",
        "agent.constrained=true",
    )
    out = tmp_path / "run"
    arguments = f"out={out}", f"model.name={model.name}", "model.dtype=auto", "track.wandb=false"
    assert main(["run", "maze", *arguments, *small]) == 0

    episodes = list(read_all(out / "round-1/episodes", Episode))
    assert not any(e.environment.success for e in episodes if e.task.info["row"] < 5)
    assert facts(out / "round-1/train")["states"] == 25
    weights = {(row.state, row.text): row.weight for row in read_values(out / "round-1/train")}
    by_cell = {}
    for episode in episodes:
        cell = episode.task.info["row"], episode.task.info["column"]
        for step in episode.steps:
            by_cell.setdefault(cell, {})[step.action.input] = weights[step.state, step.text]
            cell = moved(cell, step.action.input)
    for cell, by_move in by_cell.items():
        assert distances()[moved(cell, max(by_move, key=by_move.get))] < distances()[cell]

    played = next(read_all(next(out.glob("eval/final-*")), Episode))
    prompt = load_chat(model.name).prompt_text(played.steps[-1].sample.prompt_ids)
    assert prompt.count("You are at") == 1 and played.steps[-2].calls[0].result.output in prompt
    summary = json.loads((out / "summary.json").read_text())
    assert {"base", "final"} <= summary.keys()


def test_with_no_history_a_prompt_keeps_the_query_and_the_last_state_that_was_seen():
    def step(**result):
        call = ToolCall(tool="move", input="up", result=ToolResult(**result))
        return Step(state="", text="", action=ACTIONS[0], calls=(call,))

    steps = [
        step(ok=True, output="At 2."),
        step(ok=True, output="At 3."),
        step(ok=False, error="No"),
    ]
    shown = [Memory("Go.\nAt 1.", steps[:n], opening="At 1.").window(0) for n in range(4)]
    texts = ["Go.\nAt 1.", "Go.\nAt 2.", "Go.\nAt 3.", "Go.\nAt 3.\nError: No"]
    assert shown == [(text, []) for text in texts]


@pytest.mark.parametrize("weights", ["[1]", "[0] * 4", "[-1, 1, 1, 1]", "1 / 0"])
def test_bad_action_weights_get_one_line(tmp_path, monkeypatch, capsys, weights):
    module = f"weights_{abs(hash(weights))}"
    (tmp_path / f"{module}.py").write_text(f"def weigh(messages, actions):\n    return {weights}\n")
    monkeypatch.chdir(tmp_path)
    overrides = f"collect.action_weights={module}:weigh", "collect.tasks=1", "track.wandb=false"
    assert main(["collect", "maze", *overrides]) == 2
    assert f"collect.action_weights: {module}:weigh: " in capsys.readouterr().err

"""Whole runs in an environment, and the shop example."""

import json
import re
import shutil
import time
from pathlib import Path

import pytest
import torch

from plangrad import UserError, load_agent
from plangrad.config.loader import load_config
from plangrad.data import read_demonstrations
from plangrad.lm.chat import Chat
from plangrad.pipelines.commands.cli import main
from plangrad.records import Episode
from plangrad.store import read_all
from tests import tiny
from tests.agents import write_taught
from tests.launch import ROOT, start
from tests.rollout.environments import worlds
from tests.rollout.environments.worlds import Corridor, factory, shown

SHOP = ROOT / "examples/shop"
AGENT = {"instructions": "Walk.", "max_turns": 3, "memory_turns": 1, "max_new_tokens": 20}


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A finished run, and its recipe, of a tiny model that moves either way."""
    folder = tmp_path_factory.mktemp("walk")
    with factory(Corridor, **AGENT) as agents:
        lessons = [
            shown(f"move {a}", f"move {b}") for a in ("left", "right") for b in ("left", "right")
        ]
        episodes = [agents.tokenised(e, Chat(tiny.tokenizer())) for e in agents.replay(lessons)]
    model = write_taught(folder / "model", [s.sample for e in episodes for s in e.steps], 60)
    moves = [{"tool": "move", "input": "right", "taught": False}]
    moves += [{"tool": "move", "input": "left"}] * 2
    lesson = tiny.write_jsonl(folder / "lessons.jsonl", [{"start": 1, "actions": moves}])
    (folder / "tasks.csv").write_text("start,fuel\n" + "".join(f"2,{n}\n" for n in range(4, 14)))
    recipe = {
        "out": str(folder / "run"),
        "shard_tasks": 4,
        "model": {"name": model},
        "env": {"factory": f"{worlds.__name__}:Corridor"},
        "tasks": {"train": str(folder / "tasks.csv")},
        "agent": AGENT,
        "warmstart": {"demonstrations": lesson, "epochs": 1, "learning_rate": 1e-5},
        "track": {"wandb": False},
    }
    (folder / "recipe.json").write_text(json.dumps(recipe))
    assert main(["run", str(folder / "recipe.json")]) == 0
    return folder / "run", str(folder / "recipe.json")


def test_the_summary_has_the_mean_outcome_and_the_other_commands_read_the_run(walk, capsys):
    run, recipe = walk
    summary = json.loads((run / "summary.json").read_text())
    (final,) = run.glob("eval/final-heldout-*")
    rewards = [episode.environment.reward for episode in read_all(final, Episode)]
    figures = summary["final"]["heldout"]
    assert figures["score"] == sum(rewards) / 2 <= -2
    assert figures["score_interval"][0] < figures["score"] < figures["score_interval"][1]
    assert json.loads((run / "round-1/train/manifest.json").read_text())["facts"]["updates"]
    for command in (["report", run], ["audit", run], ["run", recipe, "--dry-run"]):
        assert main(list(map(str, command))) == 0
    said = capsys.readouterr().out
    assert "Cheats inside the environment" in said and "At 2." in said
    assert "Mean score of final" in (run / "report.html").read_text()
    assert main(["compare", str(run), str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["measure"] == "score"


def test_an_export_solves_a_task_in_its_environment(walk, capsys):
    assert main(["solve", '{"start": 1, "fuel": 1}', "--planner", str(walk[0])]) == 0
    said = capsys.readouterr().out
    assert said.startswith("Opening: At 1.") and said.endswith("Reward: -1\n")
    with load_agent(walk[0]) as agent:
        assert agent.solve({"start": 0}).ending == "done"


def test_a_killed_run_resumes_to_the_same_bytes(walk, tmp_path):
    run, recipe = walk
    out = tmp_path / "run"
    process = start(["run", recipe, f"out={out}"])
    while process.is_alive() and not (out / "round-1/episodes/00000.parquet").exists():
        time.sleep(0.002)
    process.kill()
    process.join()
    assert not (out / "final").exists()
    assert main(["run", recipe, f"out={out}"]) == 0
    made = [*run.glob("**/*.parquet"), *run.glob("**/adapter_model.safetensors")]
    assert all(path.read_bytes() == (out / path.relative_to(run)).read_bytes() for path in made)


def test_a_lost_shard_comes_back_as_the_same_bytes_and_scoring_needs_no_environment(
    walk, tmp_path, monkeypatch
):
    run, recipe = walk
    shutil.copytree(run / "warmstart", tmp_path / "run/warmstart")
    played, reset = [], Corridor.reset

    def dying(self, start: int = 2, fuel: int = 9):
        played.append(fuel)
        if len(played) == 50:
            raise KeyboardInterrupt
        return reset(self, start, fuel)

    command = ["collect", recipe, f"out={tmp_path / 'run'}"]
    monkeypatch.setattr(Corridor, "reset", dying)
    assert main(command) != 0
    assert len(list((tmp_path / "run/round-1/episodes").glob("*.parquet"))) == 1
    assert main(command) == 0
    monkeypatch.setattr(Corridor, "__init__", lambda self: 1 / 0)
    assert main(["score", *command[1:]]) == 0
    shards = [*run.glob("round-1/episodes/*.parquet"), *run.glob("round-1/scores/*.parquet")]
    assert len(shards) == 4
    for shard in shards:
        assert (tmp_path / "run" / shard.relative_to(run)).read_bytes() == shard.read_bytes()


def test_the_shop_is_short_and_its_demonstrations_succeed(monkeypatch):
    monkeypatch.chdir(SHOP)
    monkeypatch.syspath_prepend(SHOP)
    texts = [Path(name).read_text() for name in ("shop.py", "shop.yaml", "demonstrations.jsonl")]
    assert sum(len(text.splitlines()) for text in texts) < 60
    config = load_config("shop.yaml")
    lessons = read_demonstrations(config.warmstart.demonstrations, for_environment=True)
    with factory(config.env) as agents:
        *right, wrong = agents.replay([*lessons, shown("cancel 63", seed=0)])
    assert {episode.environment.reward for episode in right} == {1}
    assert (wrong.ending, wrong.environment.reward) == ("done", 0)


def test_the_same_shop_runs_in_trls_grpo_trainer(tmp_path, monkeypatch):
    from datasets import Dataset
    from transformers import AutoModelForCausalLM
    from trl import GRPOConfig, GRPOTrainer
    from trl.chat_template_utils import qwen3_chat_template

    monkeypatch.syspath_prepend(SHOP)
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    from shop import Shop

    tokenizer = tiny.tokenizer()
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"})
    tokenizer.chat_template = qwen3_chat_template
    model = AutoModelForCausalLM.from_pretrained(tiny.write_model(tmp_path / "m", "llama").name)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.config.max_position_embeddings = 4096
    call = '<tool_call>\n{"name": "%s", "arguments": {"order": "63"}}\n</tool_call>'
    replies = iter([[call % "refund", call % "cancel"], ["Done."] * 2])

    def generate(input_ids, **_):
        """A random model would never call a tool, so its replies are scripted."""
        ids = tokenizer([f"{text}<|im_end|>" for text in next(replies)], add_special_tokens=False)
        padded = tokenizer.pad(ids, padding_side="right", return_tensors="pt")
        return torch.cat([input_ids, padded["input_ids"]], dim=1)

    monkeypatch.setattr(model, "generate", generate)
    settings = {"num_generations": 2, "per_device_train_batch_size": 2, "max_steps": 1}
    settings |= {"use_cpu": True, "bf16": False, "report_to": "none", "save_strategy": "no"}
    trainer = GRPOTrainer(
        model,
        args=GRPOConfig(str(tmp_path / "trl"), logging_steps=1, **settings),
        train_dataset=Dataset.from_list([{"prompt": [{"role": "user", "content": ""}], "seed": 0}]),
        processing_class=tokenizer,
        environment_factory=Shop,
    )
    trainer.train()
    logged = trainer.state.log_history[0]
    assert (logged["rewards/Shop/mean"], logged["tools/failure_frequency"]) == (0.5, 0)
    assert logged["grad_norm"] > 0


def test_mistakes_in_a_demonstration_are_shown_but_not_taught(walk, tmp_path, monkeypatch, capsys):
    taught = []

    def imitate(harness, rows, *_):
        taught.extend(rows)
        raise UserError("no need to train")

    monkeypatch.setattr("plangrad.pipelines.warmstart.imitate", imitate)
    up, right, left = ({"tool": "move", "input": way} for way in ("up", "right", "left"))

    def warm_start(**row):
        path = tiny.write_jsonl(tmp_path / "lessons.jsonl", [row])
        settings = [f"out={tmp_path / str(row['fuel'])}", "agent.max_turns=4"]
        return main(["warmstart", walk[1], f"warmstart.demonstrations={path}", *settings])

    assert warm_start(fuel=1, actions=[left]) == 2
    assert "demonstration 1: the environment counts it as a failure" in capsys.readouterr().err
    warm_start(start=1, fuel=3, actions=[up, right | {"taught": False}, left, left])
    chat = Chat(tiny.tokenizer())
    seen = "".join(chat.decode(row["input_ids"]) for row in taught)
    learnt = "".join(chat.decode([n for n in row["labels"] if n >= 0]) for row in taught)
    assert "INPUT: right" in seen and re.findall(r"INPUT: (left|right|up)", learnt) == ["left"] * 2

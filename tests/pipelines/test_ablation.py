import sys
from pathlib import Path

from scripts import ablation


def test_arms_share_their_warm_start_and_collection(recipe, tmp_path, monkeypatch, capsys):
    arms = ["rft", "ppo", "grpo-rounds"]
    arguments = [str(tmp_path), "collect.tasks=4", "--recipe", recipe, "--arms", *arms]
    arguments += ["--dev", str(Path(recipe).with_name("tasks.jsonl"))]
    monkeypatch.setattr(sys, "argv", ["ablation.py", *arguments])
    ablation.main()
    table, said = capsys.readouterr()
    assert [row.split()[1] for row in table.splitlines()[2:]] == ["base", "warmstart", *arms]
    assert said.count("warmstart: copied") == 2
    assert said.count("32 episodes of 4 tasks") == 1
    assert said.count("16 episodes of 2 tasks") == 2

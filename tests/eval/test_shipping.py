"""Exports: their cards, other checkpoints, and the upload."""

import json
import re
import shutil
import subprocess
import sys
from unittest.mock import create_autospec

import huggingface_hub
import pytest
from ruamel.yaml import YAML

from plangrad.records import Episode
from plangrad.store import read_all
from tests.episodes import distance

FORMS = ("adapter", "merged")
# Runs each card's snippet in its folder, on one of the suite's queries.
PROGRAM = r"""
import os, re, sys
sys.modules["plangrad"] = None
for folder in sys.argv[1:]:
    os.chdir(folder)
    (snippet,) = re.findall(r"```python\n(.*?)```", open("README.md").read(), re.DOTALL)
    exec(snippet.replace("What is 15% of 250?", "Is red warm?"), {})
"""


def card(out, form="adapter"):
    return (out / "export" / form / "README.md").read_text()


def right(run, checkpoint):
    return f"{json.loads((run / 'summary.json').read_text())[checkpoint]['suite']['correct']}/12"


def test_the_cards_snippets_act_as_the_evaluation_did_without_plangrad(finished_run, tmp_path):
    folders = [shutil.copytree(finished_run / "export" / form, tmp_path / form) for form in FORMS]
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *folders], cwd=tmp_path)
    first = next(read_all(next(finished_run.glob("eval/final-*")), Episode))
    assert first.task.query == "Is red warm?"
    assert printed.decode() == 2 * f"{first.steps[0].text}\n"


@pytest.mark.parametrize("form", FORMS)
def test_a_card_has_data_reward_and_results_and_no_path(finished_run, tmp_path_factory, form):
    text = card(finished_run, form)
    assert YAML().load(text.split("---")[1])["pipeline_tag"] == "text-generation"
    assert "96 episodes on the tasks of `tasks.jsonl`" in text and "GRPO, 1 round" in text
    assert "| reward |" in text and "## Limits" in text and "vllm serve" in text
    assert re.search(rf"\*\*this planner\*\* +\| {right(finished_run, 'final')}", text)
    assert str(tmp_path_factory.getbasetemp()) not in text


def test_another_checkpoints_card_has_its_own_history(cli, finished_run, tmp_path, tiny_model):
    other_base = f"model.name={tiny_model('gpt2').name}"
    cli("export", f"export.checkpoint={finished_run / 'warmstart'}", other_base)
    assert distance(tmp_path / "run/export", finished_run / "warmstart") == 0
    text = card(tmp_path / "run")
    assert re.search(rf"\*\*this planner\*\* +\| {right(finished_run, 'warmstart')}", text)
    assert "GRPO" not in text and "| final" not in text and "imitation of" in text

    loose = shutil.copytree(finished_run / "warmstart/adapter", tmp_path / "loose")
    out = shutil.copytree(finished_run, tmp_path / "copy")
    shutil.rmtree(out / "warmstart")
    cli("export", f"export.checkpoint={loose}", "--redo", out="copy")
    assert "had not been evaluated" in card(out) and "no record of its data" in card(out)
    merged = f"export.checkpoint={out / 'export/merged'}"
    assert "holds no adapter" in cli("export", merged, out="whole", status=2)


def test_pushing_uploads_both_forms_privately_and_keeps_an_edited_card(
    cli, finished_run, tmp_path, monkeypatch
):
    out = shutil.copytree(finished_run, tmp_path / "run")
    (out / "export/merged/README.md").write_text("Mine.")
    api = create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", api)
    monkeypatch.setenv("HF_TOKEN", "dummy-token-123")
    assert "export: already done" in cli("export", "export.push=me/planner")
    hub = api.return_value
    assert [call.kwargs["private"] for call in hub.create_repo.mock_calls if call.kwargs] == [1, 1]
    uploads = {c.kwargs["repo_id"]: c.kwargs["folder_path"] for c in hub.upload_folder.mock_calls}
    assert uploads == {
        "me/planner": out / "export/merged",
        "me/planner-adapter": out / "export/adapter",
    }
    assert card(out, "merged") == "Mine."
    hub.create_repo.side_effect = RuntimeError("401 for dummy-token-123")
    assert "me/planner: 401 for [hidden]" in cli("export", "export.push=me/planner", status=2)
    assert "export.push is" in cli("export", "export.push=planner", status=2)

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from scripts.figures import almanac, pages
from scripts.figures.__main__ import main
from scripts.figures.parts import PARTS, Part
from scripts.figures.tables import rows_of
from scripts.figures.workspace import ROOT


def commit(checkout):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Change"]):
        subprocess.run(["git", *command], cwd=checkout, check=True, capture_output=True)


@pytest.fixture
def checkout(tmp_path):
    """The real pages, and one file that stands for the product."""
    folder = tmp_path / "checkout"
    for name in (*pages.PAGES, "train/losses.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, folder / name)
    commit(folder)
    return folder


@pytest.fixture
def results(checkout, tmp_path, capfd):
    def run(*arguments, status=0):
        found = main([str(tmp_path / "out"), *arguments], checkout)
        said = "".join(capfd.readouterr())
        assert found == status, said
        return said

    return run


def test_arms_share_the_first_run_and_a_rerun_only_rewrites_the_block(
    results, checkout, recipe, tmp_path, monkeypatch
):
    tiny, tasks = tmp_path / "tiny.json", str(Path(recipe).with_name("tasks.jsonl"))
    settings = {"extends": recipe, "collect": {"tasks": 4}, "eval": {"heldout": tasks}}
    tiny.write_text(json.dumps(settings))
    monkeypatch.setattr(almanac, "RECIPE", str(tiny))
    arms = partial(almanac.arms, settings={"PPO": almanac.ALGORITHMS["PPO"]})
    monkeypatch.setitem(PARTS, "algorithms", Part(arms, 0, "quickstart"))
    page = checkout / "docs/results.md"
    before, old = page.read_text(), pages.read_block(checkout, "algorithms")

    said = results("algorithms")
    assert said.count("episodes of 4 tasks") == said.count("warmstart: copied") == 1
    assert said.count("scores: copied") == 1
    block = pages.read_block(checkout, "algorithms")
    assert [row[0] for row in rows_of(block)] == ["planner", "PPO"]
    stamp = json.loads((tmp_path / "out/commit.json").read_text())
    assert pages.commit_of(block) == stamp["commit"]
    assert page.read_text() == before.replace(old, block)

    page.write_text(before + "\nAn edit to the docs is no change to the product.\n")
    commit(checkout)
    assert "$ python" not in results("algorithms", "quickstart")
    assert pages.read_block(checkout, "algorithms") == block
    labels = [row[0] for row in rows_of(pages.read_block(checkout, "quickstart"))]
    assert labels == ["planner", "base", "warm start", "GRPO", "minutes", "wall", "processor"]


def test_other_code_is_refused_and_a_failed_part_keeps_its_block(results, checkout, monkeypatch):
    def saying(code):
        return Part(lambda work: work.command("python", "-c", code), 0)

    monkeypatch.setitem(PARTS, "gate", saying("print('measured')"))
    monkeypatch.setitem(PARTS, "search", saying("raise SystemExit(3)"))
    product, kept = checkout / "train/losses.py", pages.read_block(checkout, "search")
    product.write_text("first = 1\n")
    assert "commit the product's code first" in results("gate", status=2)
    commit(checkout)
    assert "Not made: search" in results("search", "gate", status=1)
    assert pages.read_block(checkout, "search") == kept
    assert pages.read_block(checkout, "gate").startswith("measured")

    def origin():
        return {row[0]: row[-1] for row in rows_of(results("--list"))}["gate"]

    assert "other code" not in origin()
    product.write_text("second = 2\n")
    assert "other code" in origin()
    assert "name a new folder" in results("gate", status=2)


def test_nothing_runs_until_every_part_can(results, tmp_path):
    assert "svamp needs --data" in results("gate", "svamp", status=2)
    assert "mase is not a part" in results("gate", "mase", status=2)
    assert not (tmp_path / "out").exists()
    (tmp_path / "out/quickstart").mkdir(parents=True)
    assert "unknown code" in results("gate", status=2)


def test_the_readme_quotes_the_pages(checkout):
    assert main(["--headlines"], checkout) == 0
    assert (checkout / "README.md").read_text() == (ROOT / "README.md").read_text()

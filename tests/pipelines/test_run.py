"""The run folder: what is written, skipped, reused and refused."""

import json
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.activity import announced
from plangrad.records import Episode
from plangrad.rollout.tools.calculator import Calculator
from plangrad.store import read_all
from tests import tiny
from tests.episodes import distance, facts, logged
from tests.launch import ROOT, launch_two


@pytest.fixture
def out(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def summary(out):
    return json.loads((out / "summary.json").read_text())


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("manifest.json")}


def test_a_run_stores_every_answer_behind_its_figures(finished_run):
    found = summary(finished_run)
    for name, folder in zip(("base", "warmstart", "final"), found["episodes"], strict=True):
        episodes = list(read_all(finished_run / folder, Episode))
        right = sum(episode.answer in episode.task.answers for episode in episodes)
        assert (found[name]["suite"]["correct"], found[name]["suite"]["total"]) == (right, 12)
    for key in ("reward", "outcome", "step_quality", "accuracy", "tool_success", "turns"):
        assert len(logged(finished_run, f"collect/{key}")) == 1
    for key in ("loss", "kl", "entropy", "clip_fraction", "ess"):
        assert (
            len(logged(finished_run, f"train/{key}"))
            == facts(finished_run / "round-1/train")["updates"]
        )
    assert not list((finished_run / "scratch").iterdir())


def test_a_rerun_skips_everything(cli, out):
    before = stamps(out)
    assert cli("run", "model.max_tokens=99").count("already done") == len(before)
    assert stamps(out) == before


def test_a_changed_config_names_what_is_stale_and_overwrites_nothing(cli, out, finished_run):
    before = stamps(out)
    (line,) = cli("run", "score.efficiency=0.3", status=2).splitlines()
    assert "round-1/scores is stale (score.efficiency was 0.05, now 0.3)" in line
    assert "round-1/train, final, export" in line
    assert stamps(out) == before
    assert "round-1/episodes: already done" in cli("run", "--redo", "score.efficiency=0.3")
    assert distance(out / "replaced/1/final", finished_run / "final") == 0
    assert summary(out / "replaced/1") == summary(finished_run)
    assert distance(out / "final", finished_run / "final") > 0


def test_changed_content_makes_an_output_stale_and_a_changed_name_does_not(cli, out, recipe):
    tasks = shutil.copy(recipe.replace("recipe.json", "tasks.jsonl"), out / "moved.jsonl")
    assert "already done" in cli("collect", f"tasks.train={tasks}")
    tasks.write_text(tasks.read_text().replace("red", "tan"))
    assert "tasks.train was" in cli("collect", f"tasks.train={tasks}", status=2)


def test_stages_one_by_one_give_the_same_planner(cli, tmp_path, finished_run):
    assert "run `plangrad warmstart` first" in cli("train", status=2)
    for stage in ("warmstart", "collect", "score", "train", "export", "eval"):
        cli(stage)
    assert distance(tmp_path / "run/export", finished_run / "export") == 0


def test_training_from_another_runs_episodes_calls_no_tool_and_no_judge(
    cli, tmp_path, finished_run, monkeypatch
):
    monkeypatch.delattr("plangrad.rollout.toolbox.build_executor")
    monkeypatch.delattr("plangrad.pipelines.jobs.context.configured_judge")
    # With no setting changed, the result would be copied and not trained.
    assert "updates" in cli("train", f"train.episodes=[{finished_run}]", "train.max_kl=9")
    assert distance(tmp_path / "run/round-1/train", finished_run / "round-1/train") == 0


def test_runs_with_different_seeds_can_share_a_warm_start(cli, finished_run):
    shared = f"reuse=[{finished_run}]", "seed=7"
    assert "warmstart: copied" in cli("warmstart", *shared, "warmstart.seed=0")
    assert "copied" not in cli("collect", *shared, "warmstart.seed=0")


def test_reuse_copies_what_has_the_same_settings(cli, finished_run):
    said = cli("run", f"reuse=[{finished_run}]", "train.clip=0.1")
    copied = [
        line.split(":")[0].split("-suite")[0] for line in said.splitlines() if "copied" in line
    ]
    assert copied == [
        "warmstart",
        "round-1/episodes",
        "round-1/scores",
        "eval/base",
        "eval/warmstart",
    ]


@pytest.mark.parametrize("place", ["", "export/adapter", "export/merged"])
def test_any_checkpoint_on_any_task_file(cli, tmp_path, finished_run, place):
    rows = [
        {"question": f"Is {colour} warm?", "answer": "yes"} for colour in (*tiny.COLOURS, "ice")
    ]
    suite = tiny.write_jsonl(tmp_path / "mine.jsonl", rows)
    cli("eval", f"eval.checkpoint={finished_run / place}", f"eval.suite={suite}", "eval.limit=2")

    def texts(out):
        episodes = read_all(out / summary(out)["episodes"][-1], Episode)
        return [[step.text for step in episode.steps] for episode in episodes]

    assert texts(tmp_path / "run") == texts(finished_run)[:2]


def test_a_dry_run_shows_config_prompt_and_work_and_writes_nothing(cli, tmp_path):
    said = cli("run", "--dry-run", "collect.group_size=5", "collect.tasks=7")
    assert "group_size: 5" in said and "<|start|>user\nIs red warm?" in said
    assert "7 tasks × 5 = 35 episodes" in said
    assert not (tmp_path / "run").exists()


def test_a_dry_run_sees_the_job_that_is_running(cli, out):
    with announced(out, "round-1/train"):
        said = cli("run", "--dry-run")
    (row,) = [line for line in said.splitlines() if "| running " in line]
    assert "round-1/train" in row and "1 epoch " in row


def test_a_second_job_on_one_folder_is_refused(cli, out):
    with FileLock(out / ".lock"):
        assert "in use by another" in cli("run", status=2)


@pytest.mark.parametrize(
    "name", ["round-1/episodes/00001.parquet", "warmstart/adapter/adapter_model.safetensors"]
)
def test_a_damaged_input_is_named(cli, out, name):
    shutil.rmtree(out / "round-1/train")
    with (out / name).open("r+b") as file:
        file.seek(-200, 2)
        file.write(b"damage")
    assert f"{name} is damaged" in cli("train", status=2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tasks.train=nowhere.jsonl", "nowhere.jsonl"),
        ("eval.checkpoint=/no/such/run", "/no/such/run: no such folder"),
        ("train.episodes=[/no/such/run]", "holds no collected episodes"),
        ("train.loss=nowhere:loss", "train.loss: cannot import"),
    ],
)
def test_bad_input_fails_in_one_line_before_anything_is_written(cli, tmp_path, override, message):
    (line,) = cli("run", override, status=2).splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_two_processes_collect_the_episodes_of_one_and_finish_the_run(
    recipe, tmp_path, finished_run
):
    out = tmp_path / "run"
    shutil.copytree(finished_run / "warmstart", out / "warmstart")
    launch_two("-m", "plangrad.pipelines.run", recipe, f"out={out}")

    def texts(run):
        episodes = read_all(run / "round-1/episodes", Episode)
        return [(item.id, [step.text for step in item.steps]) for item in episodes]

    assert texts(out) == texts(finished_run)
    assert logged(out, "train/loss") == pytest.approx(logged(finished_run, "train/loss"), abs=1e-4)
    assert summary(out)["final"] == summary(finished_run)["final"]


def test_with_no_key_and_no_input_wandb_logs_offline_and_stores_no_secret(
    recipe, tmp_path, finished_run
):
    out, secret = tmp_path / "run", "dummy-secret-0123456789"
    environment = {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1", "HF_TOKEN": secret}
    overrides = [
        f"train.episodes=[{finished_run}]",
        "track.wandb=true",
        "track.project=colours",
        "train.clip=0.3",
    ]
    command = [sys.executable, "-m", "plangrad.pipelines.train", recipe, f"out={out}", *overrides]
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, check=True)
    (run,) = (out / "wandb").glob("offline-run-*")
    read = [sys.executable, "-m", "wandb", "leet", "history", "--keys", "train/kl", str(run)]
    history = subprocess.run(read, env=environment, capture_output=True, text=True, check=True)
    rows = json.loads(history.stdout)["rows"]
    assert [row["train/kl"] for row in rows] == logged(out, "train/kl") != []
    assert b"colours" in next(run.glob("*.wandb")).read_bytes()
    assert not any(secret.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["calculator", "-2*10^3"], 0, "-2000"),
        (
            ["search", "Peru capital", "tools.search_hits=1"],
            0,
            "[Peru] The capital of Peru is Lima.",
        ),
        (["python", "'a' * 99", "tools.max_output_chars=20"], 0, "a" * 14 + " [cut]"),
        (["python", "while True: pass", "tools.timeout_s=0.2"], 1, ""),
        (["search", "Peru", "tools.enabled=[python]"], 1, ""),
    ],
)
def test_the_tool_command_prints_json_also_for_failures(capsys, arguments, status, expected):
    assert main(["tool", *arguments]) == status
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], result["output"], bool(result["error"])) == (
        not status,
        expected,
        bool(status),
    )


def test_scores_go_stale_when_their_episodes_are_made_anew_and_differ(cli, out, monkeypatch):
    shutil.rmtree(out / "round-1/episodes")
    monkeypatch.setattr(Calculator, "__call__", lambda self, text: "another machine's result")
    assert "round-1/scores is stale (its inputs changed)" in cli("run", status=2)
    cli("run", "--redo")
    assert (out / "replaced/1/round-1/train").is_dir()


def test_redo_also_moves_aside_what_the_command_does_not_need(cli, out):
    shutil.copytree(out / "round-1", out / "round-2")
    cli("train", "--redo", "train.clip=0.1")
    assert not any((out / name).exists() for name in ("final", "export", "round-2"))


def test_a_damaged_checkpoint_of_another_run_is_named(cli, out):
    with (out / "final/adapter/adapter_model.safetensors").open("r+b") as file:
        file.seek(-8, 2)
        file.write(b"damage")
    assert "safetensors is damaged" in cli("eval", f"eval.checkpoint={out}", out="new", status=2)


def test_an_adapter_is_not_put_on_the_default_model_in_place_of_its_base(
    cli, finished_run, tiny_model, capsys
):
    assert main(["run", "smoke", "--dry-run", f"model.adapter={finished_run}"]) == 2
    assert "needs model.name=" in capsys.readouterr().err
    other = f"model.name={tiny_model('llama').name}"
    assert "was trained on" in cli("run", "--dry-run", f"model.adapter={finished_run}", other)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([("calculator", "1")], "no `answer` or `escalate`"),
        ([("search", "red"), ("answer", "yes")], "search is not among tools.enabled"),
        ([("answer", "yes " * 20)], "an action is longer than agent.max_new_tokens"),
    ],
)
def test_a_demonstration_that_the_agent_could_not_follow_is_named(cli, tmp_path, actions, message):
    lesson = {"query": "Why?", "actions": [{"tool": tool, "input": text} for tool, text in actions]}
    path = tiny.write_jsonl(tmp_path / "d.jsonl", [lesson])
    said = cli("warmstart", f"warmstart.demonstrations={path}", status=2)
    assert f"d.jsonl, demonstration 1: {message}" in said


def test_collect_and_eval_build_the_same_prompt_with_one_bos(finished_run):
    def prompts(folder):
        return {(e.task.id, e.steps[0].sample.prompt_ids) for e in read_all(folder, Episode)}

    collected = prompts(finished_run / "round-1/episodes")
    assert collected == prompts(next(finished_run.glob("eval/final-*"))) != set()
    assert all(ids.count(tiny.BOS) == 1 for _, ids in collected)


def test_two_processes_warm_start_as_one_with_twice_the_batch(cli, recipe, tmp_path):
    two = tmp_path / "two"
    launch_two("-m", "tests.launch", "warmstart", recipe, f"out={two}", "warmstart.batch_size=2")
    cli("warmstart", "warmstart.batch_size=4")
    for key in ("warmstart/grad_norm", "warmstart/learning_rate"):
        assert logged(two, key) == pytest.approx(logged(tmp_path / "run", key), rel=1e-3)


@pytest.mark.parametrize("name", ["report.html", "manifest.json"])
def test_a_folder_that_holds_something_else_is_refused_and_left_alone(cli, tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("mine")
    assert "name a new folder" in cli("run", status=2)
    assert [path.read_text() for path in (tmp_path / "run").iterdir()] == ["mine"]


def test_no_stage_hides_a_module_of_the_standard_library():
    assert sys.stdlib_module_names.isdisjoint(path.stem for path in (ROOT / "pipelines").iterdir())


def test_a_stage_starts_by_path_beside_a_users_own_score_py(recipe, tmp_path, finished_run):
    (tmp_path / "score.py").write_text("def bonus(episode):\n    return 2.0\n")
    overrides = ["out=run", f"train.episodes={finished_run}", "score.custom=score:bonus"]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--cpu"]
    stage = [ROOT / "pipelines/score.py", recipe, *overrides]
    subprocess.run([*launch, *stage], cwd=tmp_path, check=True)
    assert facts(tmp_path / "run/round-1/scores-1")["custom"] == 2

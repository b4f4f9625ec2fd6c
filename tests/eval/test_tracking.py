"""What W&B gets, read back from an offline run."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from ruamel.yaml import YAML

from plangrad.config import SHIPPED
from plangrad.config.loader import load_config
from plangrad.eval.outlines import accuracy_by_family
from plangrad.pipelines.commands.cli import main
from plangrad.sharing import hosts_in, shareable, shareable_text
from plangrad.tracking import Tracker, family_accuracies
from tests.episodes import logged
from tests.launch import ROOT
from tests.servers import Response, serve
from tests.stored import attempts, write_run
from tests.tiny import write_jsonl

CODE = re.compile(r"`(.+?)`")


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, recipe, finished_run):
    """Two rounds: the first by one command, and the rest by another."""
    import wandb

    home = tmp_path_factory.mktemp("tracked")
    shutil.copytree(finished_run / "warmstart", home / "run/warmstart")
    arguments = [recipe, f"out={home / 'run'}", "track.wandb=true", "collect.tasks=4"]
    arguments.append("train.decay=0")  # Or else another round would make the first stale.
    rows = map(json.loads, Path(recipe).with_name("tasks.jsonl").read_text().splitlines())
    tasks = write_jsonl(home / "tasks.jsonl", [r | {"family": r["id"][:-2]} for r in rows])
    arguments += [f"tasks.train={tasks}", f"eval.suite={tasks}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        for name in ("DATA", "CACHE", "CONFIG"):
            patch.setenv(f"WANDB_{name}_DIR", str(home))
        assert main(["run", *arguments, "eval.suite=null"]) == 0
        assert main(["run", *arguments, "rounds=2", "--redo"]) == 0
        wandb.teardown()
    return home / "run"


def read_records(out):
    found = defaultdict(list)
    for folder in sorted(out.glob("wandb/offline-run-*")):
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", folder]
        for record in map(json.loads, subprocess.check_output(command).splitlines()):
            found[record["type"]].append(record.get(record["type"]))
    return found


@pytest.fixture(scope="module")
def records(tracked):
    return read_records(tracked)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """W&B with no settings and no login. Its server is a stand-in that refuses every request."""
    import wandb

    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    wandb.teardown()
    with serve(*[Response({"errors": [{"message": "no"}]}, 401)] * 50) as server:
        (tmp_path / "settings").write_text(f"[default]\nbase_url = {server.url}\n")
        yield server
        wandb.teardown()


def tracker():
    return Tracker(load_config(None, ["out=run"]))


def log_in(server):
    Path("netrc").write_text(f"machine {urlsplit(server.url).netloc} login me password {'a' * 40}")


def test_wandb_offline_keeps_a_run_offline_despite_a_login_and_a_crash_is_no_finish(home):
    log_in(home)
    with Path("settings").open("a") as file:
        file.write("mode = offline\nproject = theirs\n")
    crashed = tracker()
    crashed.log("train", 1, {"loss": 1.0})
    crashed.close(failed=True)
    found = read_records(Path("run"))
    assert not home.requests and found["run"][0]["project"] == "theirs"
    assert found["exit"][0]["exit_code"] == 1


def test_a_login_to_the_host_of_the_settings_file_is_used(home, capsys):
    log_in(home)
    with closing(tracker()) as refused:
        refused.log("train", 1, {"loss": 1.0})
    assert home.requests and "W&B did not start" in capsys.readouterr().err


def test_the_rows_of_a_killed_command_reach_wandb_with_the_next_one(home):
    with closing(tracker()) as first:
        first.log("train", 1, {"loss": 1.0})
    # A kill leaves rows in metrics.jsonl that W&B never wrote down.
    Tracker(load_config(None, ["out=run", "track.wandb=false"])).log("train", 2, {"loss": 2.0})
    for _ in range(2):
        tracker().close()
    rows = [record["item"] for record in read_records(Path("run"))["history"]]
    assert [row["train/loss"] for row in rows] == [1, 2] and not home.requests


def test_wandb_gets_no_absolute_path(tracked, records, tmp_path_factory):
    # The log's own note of where a file waits for its upload is not sent.
    entries = [entry for item in records["artifact"] for entry in item["manifest"]["contents"]]
    files = [Path(entry["local_path"]) for entry in entries]
    files += [path for path in tracked.glob("wandb/offline-run-*/files/**/*") if path.is_file()]
    sent = re.sub(r'"local_path": "[^"]*"', "", json.dumps(records)).encode()
    sent += b"".join(path.read_bytes() for path in files)
    for place in (tmp_path_factory.getbasetemp(), ROOT, sys.prefix):
        assert str(place).encode() not in sent


def test_private_places_are_taken_out_of_settings_and_text(tmp_path):
    settings = {"judge": {"url": "https://llm.example.com/v1"}, "model": f"{tmp_path}/my models/a"}
    assert shareable(settings) == {"judge": {"url": "[hidden]"}, "model": "a"}
    text = f"https://llm.example.com/x http://10.1.2.3/a http://wiki:80 '{tmp_path}/a.db'"
    assert shareable_text(text, hosts_in(settings)) == "[hidden] [hidden] [hidden] 'a.db'"
    public = "GET /api/orders/7 from https://example.org/tmp/a/b, 3/4 and/or km/h"
    assert shareable_text(public, hosts_in(settings)) == public


def test_curves_go_on_across_rounds_and_commands_in_one_run(tracked, records):
    assert len(list(tracked.glob("wandb/offline-run-*"))) == 2
    assert len({run["run_id"] for run in records["run"]}) == 1
    rows = [record["item"] for record in records["history"]]
    assert all(earlier["_step"] < later["_step"] for earlier, later in pairwise(rows))
    for key in ("train/kl", "train/step", "collect/reward", "suite/accuracy", "suite/accuracy/red"):
        assert [row[key] for row in rows if key in row] == logged(tracked, key) != []
    assert logged(tracked, "collect/step") == [1, 2]
    updates = logged(tracked, "train/step")
    assert updates == list(range(1, len(updates) + 1))
    axes = {(metric.get("glob_name"), metric.get("step_metric")) for metric in records["metric"]}
    assert {("train/*", "train/step"), ("collect/*", "collect/step")} <= axes


def test_tables_hold_episodes_and_suite_results(tracked, records):
    tables = {
        entry["path"].split(".")[0]: json.loads(Path(entry["local_path"]).read_text())
        for artifact in records["artifact"]
        if artifact["type"] == "run_table"
        for entry in artifact["manifest"]["contents"]
    }
    assert len(tables["tables/episodes"]["data"]) == 32
    suite = tables["tables/suite_final"]
    right = sum(row[suite["columns"].index("correct")] for row in suite["data"])
    assert (right, len(suite["data"])) == (logged(tracked, "suite/correct")[-1], 12)


def test_artifacts_lead_from_the_final_adapter_back_to_scores_and_episodes(records):
    artifacts = {item["name"]: item for item in records["artifact"] if item["type"] != "run_table"}
    facts = {name: json.loads(item["metadata"]) for name, item in artifacts.items()}
    name = [name for name in facts if facts[name]["job"] == "final"][-1]
    uploaded = [e["path"] for e in artifacts[name]["manifest"]["contents"] if "local_path" in e]
    assert "adapter_model.safetensors" in uploaded
    chain = []
    while name in facts:
        chain.append((artifacts[name]["type"], facts[name]["job"]))
        name = facts[name]["inputs"][-1]
    assert chain == [
        ("adapter", "final"),
        *(
            (kind, f"round-{number}/{folder}")
            for number in (2, 1)
            for kind, folder in (("adapter", "train"), ("scores",) * 2, ("episodes",) * 2)
        ),
    ]


@pytest.mark.parametrize("algorithm", ["grpo", "ppo", "rft", "dpo"])
def test_the_docs_define_every_metric(cli, finished_run, tmp_path, algorithm):
    out = finished_run
    if algorithm != "grpo":
        overrides = f"train.algorithm={algorithm}", "train.batch_size=64", "train.save_every=99"
        cli("train", f"train.episodes=[{finished_run}]", *overrides)
        out = tmp_path / "run"
    defined = set()
    for part in (ROOT / "docs/formats.md").read_text().split("\n### ")[1:]:
        heading, *rows = part.split("\n## ")[0].splitlines()
        names = [n for row in rows if row[:1] == "|" for n in CODE.findall(row.split("|")[1])]
        defined |= {section + name for section in CODE.findall(heading) for name in names}
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    keys = {key for row in rows for key in row} - {"format_version"}
    assert "train/loss" in keys and keys - defined == set()


def test_each_trial_of_the_sweep_is_a_valid_run_with_its_own_folder(tmp_path):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    sweep = YAML(typ="safe").load(SHIPPED / "sweeps/quickstart.yaml")
    drawn = {key: spec.get("min") or spec["values"][0] for key, spec in sweep["parameters"].items()}
    macros = create_sweep_command_args({"args": {key: {"value": drawn[key]} for key in drawn}})
    command = [word for part in sweep["command"] for word in macros.get(part[2:-1], [part])]
    (tmp_path / "plangrad").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / "plangrad").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "WANDB_RUN_ID": "abc"}
    stage, recipe, *overrides = subprocess.check_output(command, env=environment, text=True).split()
    config = load_config(recipe, overrides)
    assert (stage, config.out) == ("run", Path("runs/sweep/abc"))
    assert {key: attrgetter(key)(config) for key in drawn} == drawn
    assert (config.eval.suite.stem, config.eval.heldout) == ("dev", None)


def test_the_sweeps_metric_is_logged_for_the_final_checkpoint_alone(finished_run):
    key = YAML(typ="safe").load(SHIPPED / "sweeps/quickstart.yaml")["metric"]["name"]
    assert logged(finished_run, key) == logged(finished_run, "suite/accuracy")[-1:] != []


def test_the_slurm_script_gives_srun_its_cores(tmp_path):
    for name, body in (("scontrol", "echo node-1"), ("srun", 'printf "%s\\n" "$@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_NODELIST": "node-1", "SLURM_CPUS_PER_TASK": "32"}
    environment = {"PATH": f"{tmp_path}:{os.defpath}", **slurm}
    script = ROOT / "scripts/train.slurm"
    words = subprocess.check_output(["bash", script, "7b"], env=environment, text=True).split("\n")
    assert "--cpus-per-task=32" in words and "\n#SBATCH --mem=" in script.read_text()


def test_accuracy_by_family_leaves_out_extra_episodes(tmp_path):
    extra = [
        e.model_copy(update={"id": f"r1/a/extra-{e.id[-1]}"}) for e in attempts("a", "sums", 0)
    ]
    run = write_run(tmp_path, [*attempts("a", "sums", 2), *extra, *attempts("b", "dates", 6)])
    counts = accuracy_by_family(run / "round-1/episodes", run / "round-1/scores")
    assert family_accuracies(counts) == {"accuracy/sums": 0.25, "accuracy/dates": 0.75}
    many = {f"f{n}": {"correct": 1, "total": n} for n in range(1, 100)}
    assert len(family_accuracies(many)) == 50 and "accuracy/f99" in family_accuracies(many)

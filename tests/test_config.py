import subprocess
import sys

import pytest

from plangrad.config import CONDITIONS
from plangrad.config.loader import FIELDS, load_config, recipes
from plangrad.errors import UserError
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.plan import plan
from scripts import config_reference


@pytest.mark.parametrize("name", recipes())
def test_every_shipped_recipe_loads_and_has_a_plan(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for own_copy in ("mawps-asdiv-a_train.csv", "SVAMP.json"):  # The Hub does not have these.
        (tmp_path / own_copy).touch()
    config = load_config(name)
    assert config.out.as_posix() == f"runs/{name}"
    assert {"collect", "score", "train", "eval", "export"} <= {job.stage for job in plan(config)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", b"train:\n  learning_rate: 1e-5\n"),
        ("a.yml", "train.learning_rate: 1e-5\r\nmodel:\r\n".encode("utf-16")),
        ("b.yaml", "train:\xa0\n\xa0\xa0learning_rate:\xa01e-5\nseed: 3".encode()),
        ("a.json", b'\xef\xbb\xbf{\n\t"train": {"learning_rate": 1e-5}}'),
    ],
)
def test_1e_5_is_a_number_in_a_file_and_in_an_override(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    train = load_config(str(tmp_path / name), ["train.kl=2e-5"]).train
    assert (train.learning_rate, train.kl) == (1e-5, 2e-5)


def test_layers_are_defaults_then_parents_then_the_file_then_overrides(tmp_path):
    (tmp_path / "parent.yaml").write_text("extends: quickstart\nseed: 1\nagent: {patience: 7}")
    (tmp_path / "child.yaml").write_text("extends: parent.yaml\nseed: 2\nrounds: 8")
    config = load_config(str(tmp_path / "child.yaml"), ["rounds=9", "out=007"])
    assert (config.agent.max_turns, config.agent.patience, config.seed, config.rounds) == (
        5,
        7,
        2,
        9,
    )
    assert config.out.name == "007"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "train: {learnig_rate: 1}",
            "unknown key train.learnig_rate; did you mean train.learning_",
        ),
        ("train: {lr: 1}", "did you mean train.learning_rate"),
        ("group_size: 4", "did you mean collect.group_size"),
        ("collect: {top_p: 0.9}", "unknown key collect.top_p"),
        ("rounds: 0", "rounds is 0: should be greater than or equal to 1"),
        ("rounds: true", "rounds is True"),
        ("train: {kl: .nan}", "train.kl is nan"),
        ("train: 3", "train is a section"),
        ("seed: 1\nseed: 2", "line 2: found duplicate key"),
        ("seed: [1", "line 1"),
        ("- 1", "a mapping"),
        ("# nothing", "a mapping"),
        ("extends: bad.yaml", "extends itself"),
        ("train: {gamma: 0.5}", 'train.gamma cannot apply while train.algorithm is "grpo"'),
        ("warmstart: {epochs: 9}", "warmstart.epochs cannot apply"),
        ("train: {episodes: [a]}\ncollect: {group_size: 3}", "collect.group_size cannot apply"),
        ("seed: " + "[" * 5000, ""),
    ],
)
def test_a_bad_config_gets_one_line_that_names_the_file(tmp_path, capsys, content, message):
    (tmp_path / "bad.yaml").write_text(content)
    assert main(["run", str(tmp_path / "bad.yaml")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.yaml" in line and message in line


def test_changing_course_retires_earlier_settings_but_not_its_own(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("rounds: 3\ncollect: {tasks: 4, revisit: 0.5}\ntrain: {step_credit: 0}")
    assert load_config(str(path), ["train.algorithm=ppo"]).train.step_credit == 1
    assert load_config(str(path), ["train.episodes=[other]"]).rounds == 1
    with pytest.raises(UserError, match="step_credit cannot apply"):
        load_config(str(path), ["train.algorithm=ppo", "train.step_credit=0"])


def test_conditions_name_real_keys():
    assert {key for item in CONDITIONS for key in (item.switch, *item.keys)} <= FIELDS.keys()


@pytest.mark.parametrize("arguments", [["--help"], ["run", "quickstart", "sed=1"]])
def test_help_and_config_errors_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "plangrad", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True).stderr.split()
    assert "plangrad.pipelines.commands.cli" in imported
    assert not {"torch", "transformers", "numpy", "pyarrow", "wandb"} & set(imported)


def test_the_reference_in_the_docs_is_current():
    assert config_reference.PAGE.read_text(encoding="utf-8") == config_reference.page()


def test_a_dotted_override_sets_one_part_of_an_endpoint_or_a_source():
    parts = ["score.judge.url=http://localhost:1/v1", "score.judge.model=m"]
    config = load_config("quickstart", [*parts, "tasks.train=a.csv", "tasks.train.columns.query=q"])
    assert str(config.score.judge) == "m at http://localhost:1/v1"
    assert (config.tasks.train.path.name, config.tasks.train.columns) == ("a.csv", {"query": "q"})
    with pytest.raises(UserError, match=r"command line: score\.judge: .*no credentials") as refusal:
        load_config("quickstart", [*parts, "score.judge.url=http://me:hunter22@localhost/v1"])
    assert "hunter22" not in str(refusal.value)

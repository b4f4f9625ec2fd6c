"""`plangrad audit`: is the reward right?"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from plangrad.console import printable, say
from plangrad.errors import UserError

if TYPE_CHECKING:
    from plangrad.config import Config
    from plangrad.reward.audit.result import Audit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", help="a run folder; or a config, a recipe or labelled tasks")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as score.judge=NAME"
    )
    parser.add_argument("--tasks", type=int, default=200, help="examine at most so many (200)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: Namespace) -> int:
    if arguments.tasks < 1:
        raise UserError("--tasks should be at least 1")
    target, overrides = Path(arguments.target).expanduser(), arguments.overrides
    is_run = target.is_dir()
    config = _of_run(target, overrides) if is_run else _of_file(arguments.target, overrides)

    from plangrad.pipelines.analysis.audit import scored, searched_groups, stored_groups
    from plangrad.reward.audit.checks import audit
    from plangrad.reward.judge import configured_judge

    judge = configured_judge(config)
    if judge:
        say(f"auditing with {config.score.judges}; a smaller --tasks is quicker")
    try:
        if is_run:
            groups = stored_groups(target, arguments.tasks)
            if overrides:
                groups = scored([group.episodes for group in groups], judge, config)
        else:
            groups = scored(searched_groups(config, arguments.tasks), judge, config)
        found = audit(groups, judge, config.score)
    finally:
        if judge:
            judge.close()
    if is_run and not overrides:
        found.write(target)
    print(json.dumps(found.model_dump(mode="json")) if arguments.json else printable(_text(found)))
    return 0


def _of_run(run: Path, overrides: list[str]) -> "Config":
    """The settings that the run was scored with, under the overrides."""
    from plangrad.config.loader import load_config
    from plangrad.manifest import finished_manifest
    from plangrad.pipelines.analysis.audit import finished_scores

    for override in overrides:
        if not override.startswith("score."):
            key = override.partition("=")[0]
            raise UserError(f"command line: only score.* keys apply to a run, and not {key}")
    stored = finished_manifest(finished_scores(run)[0]).config
    settings = {
        "out": str(run),
        "score": stored["score"],
        "model": {name: stored["model"][name] for name in ("dtype", "max_tokens")},
        "train": {"episodes": stored["train"]["episodes"]},
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "settings.json")
        path.write_text(json.dumps(settings), encoding="utf-8")
        return load_config(str(path), overrides)


def _of_file(name: str, overrides: list[str]) -> "Config":
    from plangrad.config import Config
    from plangrad.config.loader import load_config
    from plangrad.textfile import read_text

    path = Path(name).expanduser()
    holds_tasks = path.suffix.lower() not in (".yaml", ".yml", "") or ":" in name
    if path.suffix.lower() == ".json":
        with suppress(ValueError, RecursionError):
            document = json.loads(read_text(path))
            known = {"extends", *Config.model_fields}
            holds_tasks = not (isinstance(document, dict) and known & document.keys())
    if holds_tasks:
        return load_config(None, [f"tasks.train={json.dumps(name)}", *overrides])
    if not path.exists() and len(path.parts) > 1:
        raise UserError(f"{path}: no such run folder or file")
    return load_config(name, overrides)


def _text(audit: "Audit") -> str:
    from plangrad.eval.table import markdown_table

    blocks = [f"{title}\n\n{markdown_table(rows)}" for title, rows in audit.tables()]
    lines = [f"{audit.episodes} episodes. Brackets are 95% intervals."]
    lines += [f"Not measured. {gap}" for gap in audit.unmeasured]
    lines += [f"WARNING: {warning}" for warning in audit.warnings] or ["No warnings."]
    return "\n\n".join([*blocks, "\n".join(lines)])

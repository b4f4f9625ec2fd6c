"""The model card of an exported folder. It names nothing by its path on this machine."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from plangrad.checkpoints import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from plangrad.config import SHIPPED
from plangrad.eval.picking import count_episodes
from plangrad.eval.runs import Output, Run, public_name, run_around
from plangrad.eval.summary import difference, evaluate_folder
from plangrad.eval.table import accuracy_cell, difference_cell, markdown_table
from plangrad.files import file_digest

FORMS = ("adapter", "merged")
VLLM_RANKS = (8, 16, 32, 64, 128, 256)


def model_cards(checkpoint: Checkpoint, exporter: Run, max_new_tokens: int) -> dict[str, str]:
    """By form. What they say of training and results is of these very weights, or is left out."""
    assert checkpoint.adapter
    adapter = json.loads((checkpoint.adapter / ADAPTER_CONFIG).read_bytes())
    origin = run_around(checkpoint.adapter)
    content = {
        "base": public_name(checkpoint.model),
        "base_is_public": public_name(checkpoint.model) == checkpoint.model,
        "rank": next((rank for rank in VLLM_RANKS if rank >= adapter["r"]), adapter["r"]),
        "max_new_tokens": max_new_tokens,
        "training": _training(origin, checkpoint.adapter) if origin else None,
        "results": _results(checkpoint, [run for run in (origin, exporter) if run]),
    }
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"source": _source, "judge": _judge}
    template = environment.from_string((files(__package__) / "card.md.jinja").read_text("utf-8"))
    return {form: template.render(content, form=form) for form in FORMS}


def _training(run: Run, adapter: Path) -> dict[str, Any] | None:
    """From the stages up to the one that made these weights."""
    weights = file_digest(adapter / ADAPTER_WEIGHTS)
    learning = run.of_kind("warmstart", "train")
    makers = [n for n, output in enumerate(learning) if weights in output.manifest.files.values()]
    if not makers:
        return None
    stages = learning[: makers[0] + 1]
    rounds = [output for output in stages if output.manifest.kind == "train"]
    used = [c for c in run.collections if c.scores and any(r.built_on(c.scores) for r in rounds)]
    folders = [collection.episodes for collection in used if collection.episodes]
    return {
        "config": stages[-1].manifest.config,
        "rounds": len(rounds),
        "episodes": sum(map(count_episodes, folders)) if len(folders) == len(used) else None,
    }


def _results(checkpoint: Checkpoint, runs: list[Run]) -> str:
    own: dict[str, tuple[Run, Output]] = {}
    for run in runs:
        found = run.evaluations_of(checkpoint)
        own |= {split: (run, output) for split, output in found.items() if output.manifest.complete}
    rows = []
    for split, (run, output) in own.items():
        evaluation, settings = evaluate_folder(output.folder), output.manifest.config["eval"]
        samples = output.suite["eval.samples"]
        tasks = f"{_source(settings[split])}, {f'{samples} samples' if samples else 'greedy'}"
        if any(key.startswith("controller") for key in output.manifest.settings):
            tasks += ", under a controller"
        if evaluation.judged:
            tasks += f", {evaluation.judged} graded by a judge"
        rows.append([tasks, "**this planner**", accuracy_cell(evaluation.figures()), ""])
        for name, other in run.evaluations[split].items():
            if other == output:
                break
            earlier = evaluate_folder(other.folder)
            gain = difference_cell(difference(earlier, evaluation))
            rows.append(["", name, accuracy_cell(earlier.figures()), gain])
    heading = ["queries", "checkpoint", "right", "this planner's lead, in points"]
    return markdown_table([heading, *rows]) if rows else ""


def _judge(judge: Any) -> str:
    """An endpoint by its model alone: its address may be private."""
    name = judge["model"] if isinstance(judge, dict) else judge
    return f"`{public_name(name)}`" if name else "none"


def _source(value: Any) -> str:
    """A data source as code: by its Hub name, or else by the last part of its path."""
    given = value if isinstance(value, dict) else {"path": value}
    path = Path(given["path"] or "")
    shipped = path.parent.parts[-2:] == (SHIPPED.name, "almanac")
    name = given.get("hub") or (f"almanac:{path.stem}" if shipped else path.name)
    words = " ".join(filter(None, (name, given.get("subset"), given.get("split"))))
    return "`" + " ".join(re.sub(r"[`|]", " ", words).split()) + "`"

"""The model card of an exported folder. It names nothing by its path on this machine."""

import json
from importlib.resources import files
from itertools import takewhile
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from plangrad.checkpoints import ADAPTER_CONFIG, Checkpoint
from plangrad.eval.estimate_table import render_estimates
from plangrad.eval.estimates import estimates_of
from plangrad.eval.provenance import source_name, training_rows
from plangrad.eval.runs import Output, Run, public_name, run_around
from plangrad.eval.summary import Evaluation, difference, evaluate_folder
from plangrad.eval.table import (
    LOGS,
    accuracy_cell,
    difference_cell,
    has_scores,
    markdown_table,
    score_cell,
)
from plangrad.manifest import finished_manifest

FORMS = ("adapter", "merged")
VLLM_RANKS = (8, 16, 32, 64, 128, 256)
Evaluations = dict[str, tuple[Run, Output]]
"""By set."""


def model_cards(checkpoint: Checkpoint, exporter: Run, export: Path) -> dict[str, str]:
    """By form. What they say of training and results is of these very weights, or is left out."""
    assert checkpoint.adapter
    adapter, merged, agent = (
        json.loads((export / name).read_bytes())
        for name in (f"adapter/{ADAPTER_CONFIG}", "merged/config.json", "agent.json")
    )
    origin = run_around(checkpoint.adapter)
    runs = [run for run in (origin, exporter) if run]
    evaluations = _evaluations(checkpoint, runs)
    constrained = agent.get("agent", {}).get("constrained", False)
    free = _evaluations(checkpoint, runs, unconstrained=True) if constrained else {}
    content = {
        "base": public_name(checkpoint.model),
        "base_is_public": public_name(checkpoint.model) == checkpoint.model,
        "method": adapter["peft_type"].replace("LORA", "LoRA"),
        "vllm_rank": _vllm_rank(adapter),
        "dtype": merged["dtype"],
        "auto_class": finished_manifest(export).facts.get("auto_class", "AutoModelForCausalLM"),
        "has_prompt": "first_prompt" in agent,
        "training": training_rows(origin, checkpoint.adapter) if origin else [],
        "constrained": constrained,
        "results": _results(evaluations, free),
        "estimates": _estimates(checkpoint, runs),
        "was_trained_on": any(o.manifest.facts.get("trained_on") for _, o in evaluations.values()),
    }
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    template = environment.from_string((files(__package__) / "card.md.jinja").read_text("utf-8"))
    return {form: template.render(content, form=form) for form in FORMS}


def _vllm_rank(adapter: dict[str, Any]) -> int | None:
    """None for an adapter that vLLM cannot load: it takes plain LoRA alone."""
    if adapter["peft_type"] != "LORA" or adapter.get("use_dora") or adapter.get("modules_to_save"):
        return None
    largest = max([adapter["r"], *(adapter.get("rank_pattern") or {}).values()])
    return next((rank for rank in VLLM_RANKS if rank >= largest), None)


def _evaluations(
    checkpoint: Checkpoint, runs: list[Run], *, unconstrained: bool = False
) -> Evaluations:
    return {
        split: (run, output)
        for run in runs
        for split, output in run.evaluations_of(checkpoint, unconstrained=unconstrained).items()
        if output.manifest.complete
    }


def _results(evaluations: Evaluations, unconstrained: Evaluations) -> str:
    rows = []
    for split, (run, output) in evaluations.items():
        evaluation = evaluate_folder(output.folder)
        tasks = _queries(split, output)
        if evaluation.judged:
            tasks += f", {evaluation.judged} graded by a judge"
        if errors := output.manifest.facts.get("errors"):
            tasks += f", {errors} left out after errors"
        rows.append([tasks, "**this planner**", _result(evaluation), ""])
        others = _earlier(run.evaluations.get(split, {}), output)
        if split in unconstrained:
            others["this planner without its grammar"] = unconstrained[split][1]
        for name, other in others.items():
            if other.suite == output.suite:
                found = evaluate_folder(other.folder)
                rows.append(
                    ["", name, _result(found), difference_cell(difference(found, evaluation))]
                )
    heading = ["queries", "checkpoint", "right", "this planner's lead, in points"]
    return markdown_table([heading, *rows]) if rows else ""


def _estimates(checkpoint: Checkpoint, runs: list[Run]) -> str:
    for run in reversed(runs):
        if own := run.evaluations_of(checkpoint, kind="estimate").get(LOGS):
            earlier = {
                k: v for k, v in _earlier(run.estimates, own).items() if v.suite == own.suite
            }
            pairs = [(name, "this planner") for name in earlier]
            return render_estimates(estimates_of(earlier | {"this planner": own}, pairs))
    return ""


def _queries(split: str, output: Output) -> str:
    config = output.manifest.config
    settings = config["eval"]
    if settings[split] == "tasks.train":
        words = [f"a held-out part of {source_name(config['tasks']['train'])}"]
    else:
        words = [source_name(settings[split])]
    if settings["limit"]:
        words.append(f"the first {settings['limit']}")
    # Only the final checkpoint is evaluated under the controller.
    if output.label[0] == "final" and config["controller"]["samples"] > 1:
        words.append("under a controller")
    else:
        words.append(f"{settings['samples']} samples" if settings["samples"] > 1 else "greedy")
    return ", ".join(words)


def _earlier(by_checkpoint: dict[str, Output], output: Output) -> dict[str, Output]:
    return dict(takewhile(lambda item: item[1] != output, by_checkpoint.items()))


def _result(evaluation: Evaluation) -> str:
    figures = evaluation.figures()
    words = [accuracy_cell(figures)]
    if has_scores([figures]):
        words.append(f"score {score_cell(figures)}")
    if count := evaluation.trained_on:
        words.append(f"a training figure: it was trained on {count} of these queries")
    return ", ".join(words)

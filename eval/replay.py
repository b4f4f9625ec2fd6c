"""One episode as plain data, which the report and the terminal both show."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from textwrap import indent
from typing import Any

from plangrad.eval.metrics import REWARD_PARTS
from plangrad.eval.picking import Picked
from plangrad.eval.runs import Run
from plangrad.manifest import read_manifest
from plangrad.records import PLANNER, Step
from plangrad.reward.outcome import environment_reward

Decode = Callable[[tuple[int, ...]], str]
OUTCOMES = {True: "right", False: "wrong", None: "not graded"}
LABEL_WIDTH = 12
LEAST_COST = 0.0005


def prompt_decoder(run: Run, episodes: Path | None) -> Decode | None:
    """From the tokenizer that made a folder's ids, if it is on this machine. It fetches nothing."""
    manifest = read_manifest(episodes) if episodes else None
    if not manifest or not (model := manifest.config.get("model", {}).get("name")):
        return None
    if manifest.kind == "eval" and manifest.config["eval"]["checkpoint"]:
        model = manifest.settings["model.name"]
    exported = any(output.manifest.facts.get("model") == model for output in run.of_kind("export"))
    return _decoder(str(run.folder / "export/merged") if exported else model)


@cache
def _decoder(model: str) -> Decode | None:
    from huggingface_hub import try_to_load_from_cache
    from tokenizers import Tokenizer

    with suppress(Exception):  # tokenizers raises nothing more specific.
        local = Path(model, "tokenizer.json")
        path = local if local.is_file() else try_to_load_from_cache(model, local.name)
        tokenizer = Tokenizer.from_file(str(path))
        return cache(lambda ids: str(tokenizer.decode(ids, skip_special_tokens=False)))
    return None


def describe_step(step: Step) -> dict[str, Any]:
    """What happened at a step, whatever the episode went on to earn."""
    calls = [
        {
            "tool": call.tool,
            "ok": call.result.ok,
            "result": call.result.output if call.result.ok else call.result.error or "",
        }
        for call in step.calls
    ]
    return {
        "actor": step.actor,
        "role": step.loop.role if step.loop else None,
        "text": step.text,
        "tool": step.action.tool if step.action else None,
        "input": step.action.input if step.action else None,
        "error": step.parse_error,
        "calls": calls,
        "helped": step.verdict.helped if step.verdict else None,
        "feedback": step.verdict.feedback if step.verdict else "",
    }


def step_figures(picked: Picked, turn: int) -> str:
    """What the environment paid for a step, how it was rated, and what training made of it."""
    step, lesson = picked.episode.steps[turn], picked.step_lesson(turn)
    parts = [f"paid {step.reward:+g}"] if step.reward else []
    if picked.score and picked.score.steps and step.actor == PLANNER:
        rated = picked.score.steps[turn]
        parts += [] if rated.quality is None else [f"{rated.source} {rated.quality:.2f}"]
        parts += [] if rated.go_on is None else [f"go on {rated.go_on:.2f}"]
        parts += [f"cost {cost:.3f}"] if (cost := rated.paid - rated.reward) >= LEAST_COST else []
    if lesson.value is not None:
        parts.append(f"value {lesson.value:+.2f}")
    if lesson.advantage is not None:
        shares = f" (episode {lesson.advantage - lesson.credit:+z.2f}, step {lesson.credit:+z.2f})"
        parts.append(f"advantage {lesson.advantage:+z.2f}{shares if lesson.credit else ''}")
    if lesson.weight is not None:
        parts.append(f"weight {lesson.weight:.3g}")
    if lesson.skipped:
        parts.append(f"not trained on: {lesson.skipped}")
    return " · ".join(parts)


def return_figures(picked: Picked) -> str:
    if picked.score is None or picked.score.total is None:
        return ""
    values = {name.replace("_", " "): getattr(picked.score, name) for name in REWARD_PARTS}
    parts = ", ".join(f"{name} {value:+.3f}" for name, value in values.items() if value)
    is_mixed = any(value for name, value in values.items() if name != "outcome")
    return f"{picked.score.total:+.3f}" + (f" ({parts})" if is_mixed else "")


def gold_answer(picked: Picked) -> str:
    task = picked.episode.task
    return "none: it should escalate" if task.unanswerable else " | ".join(task.answers)


def replay(place: str, picked: Picked, prompts: Sequence[str] | None) -> str:
    """For the terminal. `prompts` has one for each step."""
    episode = picked.episode
    blocks = [_lines([("episode", f"{episode.id} ({place})"), ("query", episode.query)])]
    for turn, step in enumerate(episode.steps):
        role = step.loop.role if step.loop else ""
        rows = [
            ("role", role),
            ("prompt", prompts[turn] if prompts else ""),
            (f"{turn + 1} {step.actor}", step.text or "(nothing)"),
        ]
        blocks.append(_lines([*rows, *_results(step), ("scored", step_figures(picked, turn))]))
    reward = environment_reward(episode)
    ending = [
        ("answer", episode.answer or "(none)"),
        ("gold", gold_answer(picked)),
        ("outcome", f"{OUTCOMES[picked.correct]} ({episode.ending})"),
        ("score", "" if reward is None else f"{reward:g}"),
        ("return", return_figures(picked)),
        ("training", picked.lesson.note),
    ]
    return "\n\n".join([*blocks, _lines(ending)])


def _results(step: Step) -> Iterator[tuple[str, str]]:
    described = describe_step(step)
    yield "unparsable", described["error"] or ""
    for call in described["calls"]:
        yield "result" if call["ok"] else "error", call["result"] or "(empty)"
    yield "verifier", described["feedback"]


def _lines(rows: Sequence[tuple[str, str]]) -> str:
    margin = " " * LABEL_WIDTH
    return "\n".join(
        f"{label} ".ljust(LABEL_WIDTH) + indent(text, margin).removeprefix(margin)
        for label, text in rows
        if text
    )

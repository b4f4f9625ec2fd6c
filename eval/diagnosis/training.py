"""Data that training left out, or could not use up."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plangrad.console import counted
from plangrad.eval.diagnosis.evidence import Evidence, examples_of
from plangrad.eval.diagnosis.finding import EXAMPLES, Example, Finding, of
from plangrad.eval.outlines import Outline
from plangrad.eval.runs import Output

ID_FIELDS = ("steps[].sample.prompt_ids", "steps[].sample.token_ids")
NOTABLE_SHARE = 0.02
MOSTLY_USED = 0.8
LITTLE_EXPLAINED = 0.1


def dropped_steps(evidence: Evidence) -> Iterator[Finding]:
    trained = evidence.trained
    dropped = trained[-1].manifest.facts.get("overlong_steps", 0) if trained else 0
    if not dropped:
        return
    lengths = sorted(_step_lengths(evidence), key=lambda pair: -pair[0])
    steps = max(dropped, len(lengths))
    if dropped < NOTABLE_SHARE * steps:
        return
    limit, longest = evidence.setting("train.max_step_tokens"), lengths[0][0] if lengths else 0
    facts = ["A step that is too long is left out whole, and the late steps of episodes go first."]
    facts += [f"The longest has {longest:,} tokens, with its prompt."] if longest else []
    change = "Lower `agent.memory_turns` or `tools.max_output_chars`, or use a longer context."
    if limit:
        change = f"Set `train.max_step_tokens={longest if longest > limit else 'null'}`."
    names = dict.fromkeys(Example(episode.place, episode.id) for _, episode in lengths[:dropped])
    yield Finding(
        "steps dropped",
        f"Training dropped {of(dropped, steps)} steps for their length.",
        facts,
        change,
        list(names)[:EXAMPLES],
        dropped / steps,
    )


def _step_lengths(evidence: Evidence) -> Iterator[tuple[int, Outline]]:
    """In tokens. It is 0 for a step that is stored as text alone."""
    for columns, found in evidence.columns(*ID_FIELDS):
        (rows, prompts), (_, replies) = map(columns.leaves, ID_FIELDS)
        sizes = sum(np.diff(np.from_dlpack(ids.offsets)) for ids in (prompts, replies))
        yield from zip(np.asarray(sizes).tolist(), (found[row] for row in rows), strict=True)


def early_stop(evidence: Evidence) -> Iterator[Finding]:
    trained, slower = evidence.trained, evidence.slower
    stopped = [output for output in trained if output.manifest.facts.get("stopped")]
    if not stopped:
        return
    last = stopped[-1]
    facts, name = last.manifest.facts, evidence.run.name(last.folder.parent)
    reason = facts["stopped"]
    lines = [f"The trainer said that {reason}."]
    lines += [f"{of(len(stopped), len(trained))} rounds stopped early."] * (len(trained) > 1)
    mixed = [task for task in evidence.tasks if len(task.earnings) > 1] or evidence.tasks
    examples = examples_of(task.episodes[0] for task in mixed)
    if not any(key in reason for key in ("train.min_ess", "train.target_kl")):
        headline = f"Training diverged in {name}, and kept {counted(facts['updates'], 'update')}."
        yield Finding("diverged", headline, lines, f"Set {slower}.", examples, 1.0)
    elif facts["updates"] < MOSTLY_USED * (planned := planned_updates(last)):
        progress = of(facts["updates"], planned)
        headline = f"The policy outran the episodes of {name} after {progress} updates."
        change = f"{_fresher_data(evidence, facts, planned)}, or set {slower}."
        yield Finding("outrun", headline, lines, change, examples, 1 - facts["updates"] / planned)


def poor_critic(evidence: Evidence) -> Iterator[Finding]:
    facts = evidence.trained[-1].manifest.facts if evidence.trained else {}
    if (explained := facts.get("value_explained")) is None or explained >= LITTLE_EXPLAINED:
        return
    yield Finding(
        "poor critic",
        f"On new tasks, the critic explains {max(explained, 0):.0%} of the variance in values.",
        [
            f"It is off by {facts['value_error']:.2g} on tasks that it was not fitted on.",
            "IQL weights each step by the critic's advantage, so those weights are mostly noise.",
        ],
        "Train on more tasks, or set `train.algorithm=grpo` if each has several episodes.",
        examples_of(evidence.episodes),
        0.2,
    )


def planned_updates(trained: Output) -> int:
    """Of a round of GRPO or PPO."""
    facts, setting = trained.manifest.facts, trained.manifest.setting
    teaching = facts["groups"] - facts["flat_groups"]
    return int(math.ceil(teaching / setting("train.batch_size")) * setting("train.epochs"))


def _fresher_data(evidence: Evidence, facts: dict[str, Any], planned: int) -> str:
    if evidence.setting("train.epochs") > 1:
        return "Set `train.epochs=1` and add a round in place of each further pass"
    if evidence.setting("train.episodes") or not evidence.is_own_play:
        return "Collect new episodes with this run's adapter as `model.adapter`"
    parts = min(4, math.ceil(planned / max(1, facts["updates"])))
    rounds, tasks = evidence.setting("rounds") * parts, max(1, len(evidence.tasks) // parts)
    return f"Collect as much in smaller rounds, with `rounds={rounds} collect.tasks={tasks}`"

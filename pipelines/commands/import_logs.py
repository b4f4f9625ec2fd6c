"""`plangrad import`: another agent's logs become episodes to score and train on."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from plangrad.console import counted, printable, say

SHOWN_REJECTIONS = 10
KEYS = {
    "messages": "the list of messages",
    "task": "what attempts at one task share (default: task_id, or else all that the user says)",
    "reward": "the logged reward; above the middle of its scale counts as right",
    "gold": "the gold answer, or a list of them",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, help="chat logs or traces as JSON or JSONL, or ReAct text"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--reward-scale",
        type=_scale,
        default=(0.0, 1.0),
        metavar="WORST:BEST",
        help="the worst and the best reward, as in --reward-scale=-1:1 (default: 0:1)",
    )
    parser.add_argument(
        "--plain-text",
        action="store_true",
        help="look for no calls, thoughts or answers in the messages' text",
    )
    keys = parser.add_argument_group("keys of a JSON record, such as info.reward, that hold")
    for name, meaning in KEYS.items():
        keys.add_argument(f"--{name}", metavar="KEY", help=meaning)


def run(arguments: Namespace) -> int:
    from plangrad.data.logs.folders import REJECTED
    from plangrad.data.logs.importer import import_log, rejections
    from plangrad.data.logs.keys import Keys, Scale

    log, out = arguments.file, arguments.out
    named = {name: getattr(arguments, name) for name in (*KEYS, "plain_text")}
    facts = import_log(log, out, Keys(**named, reward_scale=Scale(*arguments.reward_scale))).facts
    for place, cause in islice(rejections(out), SHOWN_REJECTIONS):
        say(f"{log}, {place}: {cause}")
    if facts["rejected"]:
        say(f"every bad record is listed in {out / REJECTED}")
    for advice in _advice(facts):
        say(advice)
    episodes, tasks, steps, calls, duplicates = (
        counted(facts[f"{key}s"], key.replace("_", " "))
        for key in ("episode", "task", "step", "tool_call", "duplicate")
    )
    losses = f"{duplicates} kept, {counted(facts['rejected'], 'bad record')} left out"
    print(printable(f"{out}: {episodes} of {tasks}, with {steps} and {calls}; {losses}"))
    return 0


def _scale(text: str) -> tuple[float, float]:
    """A lone number is the best reward, and the worst is then 0."""
    first, _, second = text.rpartition(":")
    try:
        worst, best = float(first or 0), float(second)
    except ValueError:
        worst = best = math.nan
    if not math.isfinite(best - worst) or worst == best:
        raise ArgumentTypeError(f"{text!r} is not two different numbers, such as 0:10")
    return worst, best


def _advice(facts: dict[str, Any]) -> list[str]:
    advice = []
    if facts["ungraded"]:
        advice.append(
            f"neither reward nor gold was found for {counted(facts['ungraded'], 'episode')}: "
            "name those keys with --reward or --gold, or a judge has to grade the answers"
        )
    if not facts["mixed_tasks"] and not facts["ungraded"]:
        advice.append("no task has mixed outcomes, which GRPO needs: use train.algorithm=iql")
    return advice

"""Tasks that cannot teach: those that are never solved, and those whose attempts are all alike."""

from collections import Counter
from collections.abc import Iterator, Sequence

from plangrad.eval.diagnosis.evidence import Attempts, Evidence, examples_of
from plangrad.eval.diagnosis.finding import NAMES, Example, Finding, listed, of

# With fewer tasks or episodes than these, a family's figures may well be luck.
FEWEST_TASKS, FEWEST_EPISODES = 4, 16
MANY_UNSOLVED, MANY_FLAT, NEARLY_ALL = 0.2, 0.5, 0.9
NEEDS_GROUPS = ("grpo", "dpo")


def no_success(evidence: Evidence) -> Iterator[Finding]:
    tasks = evidence.tasks
    if sum(len(task.episodes) for task in tasks) < FEWEST_EPISODES:
        return
    if not any(task.right for task in tasks):
        # Where rewards differ, the environment may simply have no notion of being right.
        if len(_earnings(tasks)) == 1:
            yield _never_right(evidence, tasks, "No training episode was right.", [])
        return
    if evidence.setting("train.algorithm") == "iql":
        # Its values are shared, so a task needs no success of its own.
        hopeless = [
            name for name in _never_right_families(evidence) if _still_fails(evidence, name)
        ]
        yield from _of_families(evidence, hopeless)
        return
    hopeless = _never_right_families(evidence)
    yield from _of_families(evidence, hopeless)
    tried = [task for task in tasks if len(task.episodes) > 1 and task.family not in hopeless]
    yield from _unsolved_tasks(evidence, tried)


def _never_right_families(evidence: Evidence) -> list[str]:
    return [
        name
        for name, tasks in evidence.families.items()
        if _is_enough(tasks) and not any(task.right for task in tasks)
    ]


def _still_fails(evidence: Evidence, family: str) -> bool:
    by_set = evidence.summary.get("final", {})
    found = [figures.get("by_family", {}).get(family) for figures in by_set.values()]
    return any(figures and not figures["correct"] for figures in found)


def _of_families(evidence: Evidence, names: Sequence[str]) -> Iterator[Finding]:
    if not names:
        return
    tasks = [task for name in names for task in evidence.families[name]]
    count = sum(len(task.episodes) for task in tasks)
    subject = (
        f"The family {names[0]} was" if len(names) == 1 else f"The families {listed(names)} were"
    )
    yield _never_right(evidence, tasks, f"{subject} right in 0 of {count:,} episodes.", names)


def _never_right(
    evidence: Evidence, tasks: Sequence[Attempts], headline: str, families: Sequence[str]
) -> Finding:
    count = sum(len(task.episodes) for task in tasks)
    facts = f"That is {of(len(tasks), len(evidence.tasks))} training tasks, in {count:,} episodes."
    why = "RL repeats what has worked, so it cannot learn what never works."
    change = f"Add {_demonstrations(families)} to `warmstart.demonstrations`, or add easier tasks."
    weight = 1 + len(tasks) / len(evidence.tasks)
    return Finding("no success", headline, [facts, why], change, _examples(tasks), weight)


def _unsolved_tasks(evidence: Evidence, tried: Sequence[Attempts]) -> Iterator[Finding]:
    unsolved = [task for task in tried if not task.right]
    shares = _shares_by_family(evidence, unsolved)
    is_common = len(unsolved) >= max(FEWEST_TASKS, MANY_UNSOLVED * len(tried))
    if not is_common and not _nearly_whole(evidence, shares):
        return
    silent = sum(len(task.earnings) == 1 for task in unsolved)
    facts = _by_family(evidence, shares)
    if silent:
        where = "all" if silent == len(unsolved) else f"{silent:,}"
        facts.append(f"In {where} of them every attempt earned the same, so none is preferred.")
    if same := sum(task.episodes[0].task in evidence.repeated_tasks for task in unsolved):
        facts.append(f"In {same:,}, every attempt even took the very same steps.")
    usual = len(unsolved) / len(tried)
    worst = [name for name, n in shares.items() if n > usual * len(evidence.families[name])]
    lessons = f"{_demonstrations(worst[:NAMES])} to `warmstart.demonstrations`"
    change = f"Add {lessons}"
    if evidence.is_own_play:
        change = f"{_more_attempts(evidence, are_alike=2 * same > len(unsolved))}, or add {lessons}"
    headline = f"{of(len(unsolved), len(tried))} training tasks were never solved."
    weight = (silent + len(unsolved)) / 2 / len(evidence.tasks)
    yield Finding("unsolved tasks", headline, facts, f"{change}.", _examples(unsolved), weight)


def _more_attempts(evidence: Evidence, *, are_alike: bool) -> str:
    setting = evidence.setting
    if are_alike:
        return f"Raise `collect.temperature` from {setting('collect.temperature'):g}"
    extra = 2 * setting("collect.extra_episodes") or 3 * setting("collect.group_size")
    return f"Give them more attempts with `collect.extra_episodes={extra}`"


def _demonstrations(families: Sequence[str]) -> str:
    if not families:
        return "a few demonstrations"
    return f"two demonstrations {'each ' * (len(families) > 1)}of {listed(families)}"


def no_spread(evidence: Evidence) -> Iterator[Finding]:
    algorithm, tasks = evidence.setting("train.algorithm"), evidence.tasks
    if algorithm not in NEEDS_GROUPS or len(tasks) < FEWEST_TASKS:
        return
    alone = [task for task in tasks if len(task.episodes) == 1]
    if len(alone) >= MANY_FLAT * len(tasks):
        more = "raise `collect.group_size`" if evidence.is_own_play else "log each task again"
        yield Finding(
            "no groups",
            f"{of(len(alone), len(tasks))} training tasks have only one episode.",
            [f"{algorithm.upper()} learns only by comparing attempts at one task."],
            f"Set `train.algorithm=iql`, which needs no groups, or {more}.",
            _examples(alone),
            len(alone) / len(tasks),
        )
    flat = [t for t in tasks if len(t.episodes) == t.right > 1 and len(t.earnings) == 1]
    shares = _shares_by_family(evidence, flat)
    whole = _nearly_whole(evidence, shares)
    if len(flat) >= max(FEWEST_TASKS, MANY_FLAT * len(tasks)):
        headline = f"{of(len(flat), len(tasks))} training tasks were solved at every attempt."
    elif whole:
        headline = f"Nearly every attempt at {listed(whole)} is right already."
    else:
        return
    revisit = ", or set `collect.revisit=0.5` to return to those that vary"
    can_revisit = evidence.setting("rounds") > 1 and not evidence.setting("collect.revisit")
    yield Finding(
        "no spread",
        headline,
        [
            *_by_family(evidence, shares),
            "Only the small costs of their steps are left to learn from.",
        ],
        f"Replace {f'the tasks of {listed(whole)}' if whole else 'them'} with harder ones in "
        f"`tasks.train`{revisit if can_revisit else ''}.",
        _examples(flat),
        len(flat) / len(tasks) / 2,  # They waste episodes, and cost no accuracy.
    )


def _is_enough(tasks: Sequence[Attempts]) -> bool:
    return len(tasks) >= FEWEST_TASKS and sum(len(t.episodes) for t in tasks) >= FEWEST_EPISODES


def _earnings(tasks: Sequence[Attempts]) -> set[float]:
    return {value for task in tasks for value in task.earnings}


def _shares_by_family(evidence: Evidence, some: Sequence[Attempts]) -> dict[str, int]:
    """How many of `some` each family has, the one with the largest share of its own first."""
    counts = Counter(task.family for task in some)
    return dict(sorted(counts.items(), key=lambda x: -x[1] / len(evidence.families[x[0]])))


def _nearly_whole(evidence: Evidence, counts: dict[str, int]) -> list[str]:
    return [
        name
        for name, count in counts.items()
        if _is_enough(tasks := evidence.families[name]) and count >= NEARLY_ALL * len(tasks)
    ]


def _by_family(evidence: Evidence, counts: dict[str, int]) -> list[str]:
    parts = [f"{name} ({of(n, len(evidence.families[name]))})" for name, n in counts.items()]
    return [f"They are in {listed(parts)}."] if len(evidence.families) > 1 else []


def _examples(tasks: Sequence[Attempts]) -> list[Example]:
    return examples_of(task.episodes[0] for task in tasks)

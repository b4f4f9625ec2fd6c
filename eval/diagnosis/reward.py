"""Parts of the reward that do no work, or the wrong work."""

from collections.abc import Iterator, Sequence

from plangrad.config.loader import FIELDS
from plangrad.eval.diagnosis.evidence import EQUAL_DIGITS, Attempts, Evidence, examples_of
from plangrad.eval.diagnosis.finding import Finding, of
from plangrad.reward.audit.result import read_audit

FEWEST_GROUPS = 8
RANKS_GROUPS = ("grpo", "dpo", "rft")
IDLE_WEIGHT, WRONG_WEIGHT = 0.04, 0.15
CHANGES = {
    "custom": "Make `score.custom` tell attempts at one task apart, or remove it.",
    "step_quality": "Set `score.judge=null` to save its time, or try another judge.",
    "efficiency": "Leave `score.efficiency` and `score.overrun` at their defaults.",
    "escalation": "Leave `score.escalation` at its default.",
}


def idle_terms(evidence: Evidence) -> Iterator[Finding]:
    tasks = [task for task in evidence.tasks if sum(e.total is not None for e in task.episodes) > 1]
    if evidence.setting("train.algorithm") not in RANKS_GROUPS or len(tasks) < FEWEST_GROUPS:
        return
    for term in _chosen_terms(evidence):
        if any(_ranking(task) != _ranking(task, without=term) for task in tasks):
            continue
        varied = [task for task in tasks if len({e.part(term) for e in task.episodes}) > 1]
        why = "It is the same for all the attempts at a task, so it cancels out."
        if varied:
            why = f"It varies in {of(len(varied), len(tasks))}, but only as the rest already does."
        yield Finding(
            "idle reward",
            f"The reward's {term} term changes no ranking.",
            [f"Without it, the attempts at each of {len(tasks):,} tasks rank just the same.", why],
            CHANGES[term],
            examples_of(task.episodes[0] for task in varied or tasks),
            IDLE_WEIGHT,
        )


def _chosen_terms(evidence: Evidence) -> Iterator[str]:
    """Those that the user wrote, weighted or waits for. An idle default costs nothing."""

    def reweighted(*keys: str) -> bool:
        return any(evidence.setting(key) not in (0, FIELDS[key].default) for key in keys)

    chosen = {
        "custom": evidence.setting("score.custom") and evidence.setting("score.custom_weight"),
        "step_quality": evidence.setting("score.judge") and evidence.setting("score.step_quality"),
        "efficiency": reweighted("score.efficiency", "score.overrun"),
        "escalation": reweighted("score.escalation"),
    }
    return (term for term, is_chosen in chosen.items() if is_chosen)


def _ranking(task: Attempts, without: str | None = None) -> Sequence[int]:
    returns = [
        round(episode.total - (episode.part(without) if without else 0.0), EQUAL_DIGITS)
        for episode in task.episodes
        if episode.total is not None
    ]
    order = sorted(set(returns))
    return [order.index(value) for value in returns]


def audit_warnings(evidence: Evidence) -> Iterator[Finding]:
    audit = read_audit(evidence.run.folder)
    if not (audit and audit.warnings):
        return
    failures = [e for e in evidence.episodes if e.correct is False and e.total is not None]
    yield Finding(
        "wrong reward",
        f"The audit warns that {audit.warnings[0].partition(':')[0]}.",
        [f"{warning[0].upper()}{warning[1:]}." for warning in audit.warnings],
        "Mend the reward before training on it: `plangrad audit` has the figures.",
        examples_of(sorted(failures, key=lambda episode: -(episode.total or 0.0))),
        WRONG_WEIGHT,
    )

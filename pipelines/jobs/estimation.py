"""Estimate: a checkpoint reads held-out logs, in place of playing their tasks."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch

from plangrad import processes
from plangrad.console import counted, progress, say
from plangrad.eval.estimators import LoggedProcess
from plangrad.eval.readings import Reading, StepReading, write_readings
from plangrad.lm.bellman import END, Choices, Transitions, fit_values
from plangrad.manifest import finished_manifest
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.heldout import evaluation_tasks, query_keys, trained_on
from plangrad.pipelines.jobs.logs import held_out_logs
from plangrad.pipelines.jobs.plan import Job
from plangrad.pipelines.jobs.settings import has_other_prompts
from plangrad.records import Episode, Sample
from plangrad.reward.custom import custom_rewards
from plangrad.reward.outcome import environment_reward, grade, solved
from plangrad.rollout.prompts.building import prompt_format
from plangrad.rollout.second_opinion import Asked, Reply, SecondOpinion, decisions
from plangrad.store import read_shard, read_table, shards


class Part(NamedTuple):
    """The held-out episodes of one shard."""

    shard: Path
    rows: list[int]
    name: str
    """Sets its episodes' ids apart from those of other folders."""


class Outcome(NamedTuple):
    value: float
    correct: bool
    paid_by_step: bool = False


def execute(context: Context, job: Job) -> Facts:
    """One process does it all, since the values are fitted over all the episodes at once."""
    return processes.on_main(lambda: _estimate(context, job))


def _estimate(context: Context, job: Job) -> Facts:
    config, settings = context.config, context.config.eval
    tasks = evaluation_tasks(config, "heldout")
    ids = set(list(dict.fromkeys(task.id for task in tasks))[: settings.limit])
    parts = list(_parts(held_out_logs(config), ids))
    lm = context.planner(job.policy, exact=False)  # Rounding is small beside an estimate's error.
    opinion = SecondOpinion(lm, config.agent, settings.samples, settings.temperature)
    reader = _Reader(context, opinion)
    with progress(context.name(job), sum(len(part.rows) for part in parts)) as advance:
        for part in parts:
            reader.read(part)
            advance(len(part.rows))
    counts = {name: reader.left_out[name] for name in ("ungraded", "too_long")}
    if not reader.readings:
        say(
            f"{context.name(job)}: nothing to estimate from: "
            f"{counted(counts['ungraded'], 'episode')} with no outcome, "
            f"and {counts['too_long']} too long for the model's context"
        )
        return counts | {"episodes": 0}
    readings = reader.readings
    write_readings(job.folder, _with_fitted_values(readings, opinion))
    seen = query_keys((task for task in tasks if task.id in ids), config) & trained_on(job.policy)
    return counts | {
        "episodes": len(readings),
        "trained_on": len(seen),
        "max_turns": config.agent.max_turns,
        "temperature": settings.temperature if settings.samples > 1 else 0.0,
    }


def _parts(folders: Sequence[Path], task_ids: set[str]) -> Iterator[Part]:
    for number, folder in enumerate(folders, 1):
        finished_manifest(folder).verify(folder)
        for path in shards(folder):
            ids = read_table(path, ["task.id"]).flatten()["task.id"].to_pylist()
            if rows := [row for row, name in enumerate(ids) if name in task_ids]:
                yield Part(path, rows, str(number))


class _Reader:
    def __init__(self, context: Context, opinion: SecondOpinion) -> None:
        self._context, self._opinion = context, opinion
        self.readings: list[Reading] = []
        self.left_out = Counter[str]()

    def read(self, part: Part) -> None:
        context, lm = self._context, self._opinion.lm
        # Extra episodes were played because others had failed, so they are no fair sample.
        episodes = [e for e in read_shard(part.shard, Episode, part.rows) if not e.is_extra]
        manifest = finished_manifest(part.shard.parent)
        prompt = prompt_format(context.config.agent, context.factory.tools)
        has_ids = manifest.facts.get("tokenizer") == lm.chat.identity
        if not has_ids or has_other_prompts(manifest, context.config):
            episodes = [context.factory.tokenised(episode, lm.chat) for episode in episodes]
            prompt = replace(prompt, thinking=False)
        usable = []
        for episode, found in zip(episodes, _outcomes(episodes, context), strict=True):
            sizes = [len(s.prompt_ids) + len(s.token_ids) for _, s in decisions(episode)]
            if found is None or not sizes:
                self.left_out["ungraded"] += 1
            elif max(sizes) > lm.context:
                self.left_out["too_long"] += 1
            else:
                usable.append((episode, found))
        answers = self._opinion.ask([episode for episode, _ in usable], prompt)
        for (episode, found), asked in zip(usable, answers, strict=True):
            after = self._opinion.state_after(episode, prompt) if _is_open(episode, found) else None
            name = f"{part.name}/{episode.id}"
            self.readings.append(self._reading(name, episode, found, asked, after))

    def _reading(
        self, name: str, episode: Episode, found: Outcome, asked: Sequence[Asked], after: str | None
    ) -> Reading:
        steps = []
        for item, reward in zip(asked, _rewards(episode, found, asked), strict=True):
            step, own = episode.steps[item.place], self._opinion.replies[item.state]
            assert step.sample
            steps.append(
                StepReading(
                    state=item.state,
                    action=item.reply.action,
                    reward=reward,
                    agreement=fmean(reply.action == item.reply.action for reply in own),
                    tool_agreement=fmean(reply.tools == item.reply.tools for reply in own),
                    logprob=item.logprob,
                    tokens=len(item.reply.token_ids),
                    log_weight=_log_weight(step.sample, item, own),
                )
            )
        return Reading(
            id=name,
            task=episode.task.id,
            cluster=episode.task.template or f"task {episode.task.id}",
            correct=found.correct,
            steps=tuple(steps),
            cut_off_in=after,
        )


def _outcomes(episodes: Sequence[Episode], context: Context) -> list[Outcome | None]:
    """As in an evaluation, the judge grades only what nothing else can.

    Where even it does not, the user's own reward is the outcome, as it is in training.
    """
    settings = context.config.score
    if settings.judge_answers == "rejected_too":
        settings = settings.model_copy(update={"judge_answers": "without_gold"})
    asks_judge = not settings.grader and any(solved(episode) is None for episode in episodes)
    grades = grade(episodes, context.judge if asks_judge else None, settings)

    def outcome(episode: Episode, correct: bool | None, by: str | None) -> Outcome | None:
        if episode.ending == "outage" or (correct is None and by == "judge"):
            return None
        if correct is None:
            (custom,) = custom_rewards([episode], settings.custom)
            return None if custom is None else Outcome(custom, correct=False)
        given = {"log": episode.logged_outcome, "environment": environment_reward(episode)}
        return Outcome(float(given.get(by or "", correct) or 0), correct, by == "environment")

    return [outcome(episode, *found) for episode, found in zip(episodes, grades, strict=True)]


def _rewards(episode: Episode, outcome: Outcome, asked: Sequence[Asked]) -> list[float]:
    """For each decision, what was paid until the next. They add up to the outcome."""
    paid = [(step.reward or 0.0) * outcome.paid_by_step for step in episode.steps]
    earlier = [sum(paid[a:b]) for a, b in pairwise([0, *(item.place for item in asked[1:])])]
    return [*earlier, outcome.value - sum(earlier)]


def _is_open(episode: Episode, outcome: Outcome) -> bool:
    """Whether it was cut off with nothing earned but what its steps were paid."""
    paid = sum(step.reward or 0.0 for step in episode.steps)
    is_given = outcome.correct or not math.isclose(outcome.value, paid, abs_tol=1e-9)
    return episode.cut_off and not (is_given or episode.steps[-1].is_final)


def _log_weight(logged: Sample, asked: Asked, own: Sequence[Reply]) -> float | None:
    """A greedy agent's log-probs are not the chances with which it acted."""
    if logged.logprobs is None or logged.temperature == 0:
        return None
    if len(own) > 1:
        return asked.logprob - sum(logged.logprobs)
    return -sum(logged.logprobs) if own[0].token_ids == logged.token_ids else -math.inf


def _with_fitted_values(readings: Sequence[Reading], opinion: SecondOpinion) -> list[Reading]:
    values = _values_of_unlogged_actions(readings, opinion)

    def filled(step: StepReading) -> StepReading:
        return step.model_copy(update={"fitted": values.get(step.state, 0.0)})

    return [item.model_copy(update={"steps": tuple(map(filled, item.steps))}) for item in readings]


def _values_of_unlogged_actions(
    readings: Sequence[Reading], opinion: SecondOpinion
) -> Mapping[str, float]:
    """By state, from fitted Q evaluation on the checkpoint's own hidden states."""
    process = LoggedProcess.of(readings, max_turns=0)
    rows = {
        pair: n for n, pair in enumerate(dict.fromkeys([*process.pairs, *opinion.action_features]))
    }
    own = [
        (number, rows[state, reply.action])
        for number, state in enumerate(process.states)
        for reply in opinion.replies[state]
    ]
    unlogged = [(number, row) for number, row in own if row >= len(process.pairs)]
    if not unlogged:
        return {}
    tasks = {task: n for n, task in enumerate(dict.fromkeys(item.task for item in readings))}
    after = torch.from_numpy(process.after)
    transitions = Transitions(
        states=torch.from_numpy(process.state_of[process.pair]),
        actions=torch.from_numpy(process.pair),
        rewards=torch.from_numpy(process.rewards),
        following=after.where(after < len(process.states), END),
        counts=torch.ones(len(after)),
        tasks=torch.tensor([tasks[item.task] for item in readings for _ in item.steps]),
    )
    chosen = torch.tensor(own)
    fit = fit_values(
        torch.stack([opinion.state_features[state] for state in process.states]),
        torch.stack([opinion.action_features[pair] for pair in rows]),
        transitions,
        gamma=1.0,
        choices=Choices(chosen[:, 0], chosen[:, 1], torch.ones(len(own))),
    )
    values, found = fit.action_values.clamp(*process.to_go).tolist(), defaultdict(list)
    for number, row in unlogged:
        found[process.states[number]].append(values[row])
    return {state: fmean(of_replies) for state, of_replies in found.items()}

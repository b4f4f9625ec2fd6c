"""What training made of stored episodes, for the report and for `show`.

GRPO's advantages are worked out again by the trainer's own functions. Nothing stands in for
figures that training did not use.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from plangrad.config import TrainConfig
from plangrad.eval.diagnosis.training import planned_updates
from plangrad.eval.outlines import Place
from plangrad.eval.picking import Lesson, Lessons, StepLesson
from plangrad.eval.runs import Output, Run
from plangrad.pipelines.jobs.heldout import TRAINED_ON, query_key, read_keys
from plangrad.pipelines.jobs.settings import METHOD, METHODS
from plangrad.records import PLANNER, Episode, Group, Sample, Step
from plangrad.train.advantages import group_relative, step_credit
from plangrad.train.returns import without_dead_ends
from plangrad.train.trajectories import Decision, Trajectory, to_trajectory
from plangrad.train.valued import ValuedDecision, read_values

OfGroup = Callable[[Group], dict[str, Lesson]]

RETURN = "An episode's return is its outcome, less small costs for its steps."
EXPLANATIONS = {
    "iql": (
        "IQL uses no groups. Its critic learns the value of each state from the steps of all "
        "tasks, and an action's advantage is how much more it is worth than its state. The planner "
        "then imitates each step with a weight that rises with that advantage."
    ),
    "ppo": "PPO's advantages depend on the rest of each update, and are not stored.",
    "rft": "RFT imitates the best episode of each group that has a success, with no advantages.",
    "dpo": "DPO prefers the best action from each state to the worst, with no advantages.",
    "own": "The advantages came from your own function, and are not stored.",
    "earlier": "An earlier plangrad trained this run in another way, so no advantage is shown.",
}
NOT_YET = "This episode has not been trained on."
HELD_OUT = "This group was not trained on: its query is kept for evaluation."
FLAT = (
    "This group was not trained on: no episode did better than another. Failures are not told "
    "apart by their costs."
)
UNSCORED = "This episode was not trained on: it has no score."


def lessons_of(run: Run) -> Lessons:
    @cache
    def of_place(place: Place) -> OfGroup:
        scores = next(output for output in run.of_kind("score") if output.folder == place.scores)
        trained = [o for o in run.of_kind("train") if o.manifest.complete and o.built_on(scores)]
        return _of_training(run, trained[-1]) if trained else partial(_noted, NOT_YET)

    return lambda place, group: of_place(place)(group)


def explanation(run: Run) -> str:
    """How this run's returns became what it trained on."""
    trained = [output for output in run.of_kind("train") if output.manifest.complete]
    if not trained:
        return RETURN if run.of_kind("score") else ""
    method = _method(trained[-1])
    return f"{RETURN} {EXPLANATIONS.get(method) or _grpo_in_words(_settings(trained[-1]))}"


def _grpo_in_words(config: TrainConfig) -> str:
    spread = ", divided by the group's spread" if config.divide_by_spread else ""
    credit = (
        " A step then gains or loses more by how its episode compares with just those that "
        "reached the same point."
    )
    return (
        f"Its advantage is that return less the mean of its group{spread}; failures all pay the "
        f"same costs here, so that giving up never wins.{credit if config.step_credit else ''} "
        "Training makes a step likelier where its advantage is positive. One action can have "
        "both signs in different episodes, and then moves by their sum."
    )


def _settings(trained: Output) -> TrainConfig:
    stored = trained.manifest.config["train"]
    return TrainConfig(**{key: stored[key] for key in TrainConfig.model_fields if key in stored})


def _method(trained: Output) -> str:
    if trained.manifest.settings.get(METHOD) != METHODS["train"]:
        return "earlier"
    config = _settings(trained)
    return "own" if config.advantage else config.algorithm


def _of_training(run: Run, trained: Output) -> OfGroup:
    facts, method = trained.manifest.facts, _method(trained)
    of_group: OfGroup = partial(_noted, "")
    if method == "grpo":
        config = _settings(trained)
        limit = facts.get("max_step_tokens", config.max_step_tokens)
        of_group = partial(_grpo, config, limit, _doubt(trained))
    elif method == "iql":
        of_group = partial(
            _iql, {(row.state, row.text): row for row in read_values(trained.folder)}
        )
    if not facts["updates"] and method != "grpo":
        return partial(_noted, NOT_YET)
    if not facts.get("held_out_groups"):
        return of_group
    taught, whole = read_keys(trained.folder / TRAINED_ON), run.parsed_config()
    return lambda group: (
        of_group(group)
        if query_key(group.episodes[0].task, whole) in taught or not facts["updates"]
        else _noted(HELD_OUT, group)
    )


def _doubt(trained: Output) -> str:
    facts = trained.manifest.facts
    if not facts.get("stopped") or facts["updates"] >= (planned := planned_updates(trained)):
        return ""
    return (
        f"This group may not have been trained on: its round kept {facts['updates']} of "
        f"{planned} updates."
    )


def _noted(note: str, group: Group) -> dict[str, Lesson]:
    return {episode.id: Lesson(note=note) for episode in group.episodes}


def _iql(valued: Mapping[tuple[str, str], ValuedDecision], group: Group) -> dict[str, Lesson]:
    def lesson(step: Step) -> StepLesson:
        if step.actor != PLANNER:
            return StepLesson()
        if not step.taught or not (row := valued.get((step.state, step.text))):
            return StepLesson(skipped="it is too long" if step.taught else "it is only shown")
        advantage = row.action_value - row.state_value
        return StepLesson(advantage, value=row.state_value, weight=row.weight)

    return {
        episode.id: Lesson(note=UNSCORED)
        if score.total is None
        else Lesson([lesson(step) for step in episode.steps])
        for episode, score in zip(group.episodes, group.scores, strict=True)
    }


def _grpo(config: TrainConfig, limit: int | None, note: str, group: Group) -> dict[str, Lesson]:
    decide = partial(_decision, limit)
    trajectories = {
        episode.id: trajectory
        for episode, score in zip(group.episodes, group.scores, strict=True)
        if (trajectory := to_trajectory(episode, score, decide))
    }
    whole = tuple(trajectories.values())
    if whole and not any(map(any, group_relative(whole, config))):
        return _noted(FLAT, group)
    rows = dict(zip(trajectories, _step_lessons(whole, config) if whole else (), strict=True))
    return {
        episode.id: Lesson(note=UNSCORED)
        if score.total is None
        else Lesson(list(_by_step(episode, limit, rows.get(episode.id, []))), note)
        for episode, score in zip(group.episodes, group.scores, strict=True)
    }


def _step_lessons(group: Sequence[Trajectory], config: TrainConfig) -> list[list[StepLesson]]:
    kept = without_dead_ends(group) if config.skips_dead_ends else group
    return [
        [
            StepLesson(advantage, config.step_credit * credit)
            for advantage, credit in zip(*rows, strict=True)
        ]
        for rows in zip(group_relative(kept, config), step_credit(kept, config), strict=True)
    ]


def _by_step(
    episode: Episode, limit: int | None, trained: Sequence[StepLesson]
) -> Iterator[StepLesson]:
    remaining = iter(trained)
    for step in episode.steps:
        if step.actor != PLANNER:
            yield StepLesson()
        elif not step.taught:
            yield StepLesson(skipped="it is only shown")
        elif not _decision(limit, step):
            yield StepLesson(skipped=f"it has over {limit:,} tokens")
        else:
            yield next(remaining, StepLesson(skipped="no better episode came this way"))


def _decision(limit: int | None, step: Step) -> Decision | None:
    """Advantages need no tokens, and imported episodes have none."""
    length = len(step.sample.prompt_ids) + len(step.sample.token_ids) if step.sample else 0
    if step.actor != PLANNER or (limit and length > limit):
        return None
    return Decision(state=step.state, reward=0.0, sample=Sample.given((), ()))

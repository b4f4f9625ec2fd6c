"""Which episodes the report holds. Those that a finding names are always among them."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from plangrad.eval.conduct import Conduct, Symptoms, symptoms
from plangrad.eval.diagnosis.finding import Example
from plangrad.eval.outlines import Columns, Place, evaluation_name, place_of
from plangrad.eval.picking import Lessons, Picked, count_episodes, groups_with, pick_groups
from plangrad.eval.replay import prompt_decoder
from plangrad.eval.report.browser import Source
from plangrad.eval.runs import Run
from plangrad.eval.summary import Evaluation, evaluate_folder, outcome, read_grades
from plangrad.records import Episode
from plangrad.store import read_all, shards

TRAINING_EPISODES, TRAINING_STEPS, SHARDS = 1_200, 10_000, 20
EPISODES_PER_SET, KINDS_OF_FAILURE = 250, 50


class Study(NamedTuple):
    evaluation: Evaluation
    conduct: Conduct
    source: Source


def study(
    run: Run, folder: Path, split: str, checkpoint: str, examples: Sequence[Example]
) -> Study:
    """Of an evaluation, in one pass, with only the episodes that will be shown kept in memory."""
    name = evaluation_name(checkpoint, split)
    grades, conduct = read_grades(folder), Conduct()
    named = {example.episode for example in examples}
    kept: list[Picked] = []
    one_of_each: dict[Symptoms, Picked] = {}  # So that no count of failures links to nothing.

    def rank(picked: Picked) -> float:  # The same for every checkpoint, so that they share queries.
        return -1 if picked.episode.id in named else random.Random(picked.episode.id).random()

    def watched() -> Iterator[Episode]:
        for episode in read_all(folder, Episode):
            picked = Picked(episode, outcome(episode, grades))
            conduct.add(episode, picked.correct)
            if not picked.correct and len(one_of_each) < KINDS_OF_FAILURE:
                one_of_each.setdefault(symptoms(episode), picked)
            kept.append(picked)
            if len(kept) > 2 * EPISODES_PER_SET:
                kept[:] = sorted(kept, key=rank)[:EPISODES_PER_SET]
            yield episode

    evaluation = evaluate_folder(folder, watched())
    kept = sorted(kept, key=rank)[:EPISODES_PER_SET]
    first = [*(picked for picked in kept if picked.episode.id in named), *one_of_each.values()]
    groups = [[picked] for picked in {p.episode.id: p for p in [*first, *kept]}.values()]
    decode = prompt_decoder(run, folder)
    return Study(
        evaluation, conduct, Source(name, conduct.episodes, decode, groups, split, checkpoint)
    )


def collected(run: Run, lessons: Lessons, examples: Sequence[Example]) -> Iterator[Source]:
    """Of a long run, evenly spaced rounds with the first and the last."""
    found = list(filter(None, map(place_of, run.collections)))
    spaced = {round(n * (len(found) - 1) / (SHARDS - 1)) for n in range(SHARDS)}
    for number, place in enumerate(found):
        named = {example.episode for example in examples if example.place == place.name}
        if number not in spaced and not named:
            continue
        wanted = min(TRAINING_EPISODES, TRAINING_STEPS / _mean_length(place)) / len(spaced)
        groups = [*groups_with(place, named, lessons)] if named else []
        groups += pick_groups(place, round(wanted), SHARDS // len(spaced), lessons)
        groups = list({group[0].episode.id: group for group in groups}.values())
        decode = prompt_decoder(run, place.episodes)
        yield Source(place.name, count_episodes(place.episodes), decode, groups, named=named)


def _mean_length(place: Place) -> float:
    for path in shards(place.episodes):
        columns = Columns(path, ["id", "steps[].actor"])
        return max(1.0, len(columns.values("steps[].actor")) / max(1, len(columns.values("id"))))
    return 1.0

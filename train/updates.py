"""A round's updates, kept on disk with all that frozen models can say about them in advance.

Reference log-probs are computed here once, before the trainable model loads, so there are never
two models in memory.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from plangrad import processes
from plangrad.console import progress
from plangrad.errors import UserError
from plangrad.files import atomic
from plangrad.lm.model import LanguageModel
from plangrad.lm.values import frozen_pass
from plangrad.train.algorithms import Algorithm
from plangrad.train.returns import is_flat, without_dead_ends
from plangrad.train.trajectories import TrainingData, Trajectory, Update


@dataclass(frozen=True)
class UpdateFiles:
    folder: Path
    length: int

    def __iter__(self) -> Iterator[Update]:
        return map(self.read, range(self.length))

    def read(self, index: int) -> Update:
        path = self.path(index)
        try:
            return Update.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise UserError(f"{path} is damaged: delete it and run again") from error

    def write(self, index: int, update: Update) -> None:
        with atomic(self.path(index)) as temporary:
            temporary.write_text(update.model_dump_json(), encoding="utf-8")

    def path(self, index: int) -> Path:
        return self.folder / f"{index:06d}.json"


def write_updates(
    data: TrainingData, algorithm: Algorithm, folder: Path
) -> tuple[UpdateFiles, Counter[str], Counter[str]]:
    """Cut the groups that can teach something into updates.

    Also returns counts of the data, and of the flat groups by their cause.
    """
    counts: Counter[str] = Counter()
    causes: Counter[str] = Counter()

    def teaching() -> Iterator[tuple[Trajectory, ...]]:
        for group in data.groups(counts):
            counts["rewarded_groups"] += any(not is_flat([item.earned, 0.0]) for item in group)
            if cause := algorithm.why_flat(group):
                causes[cause] += 1
            else:
                yield without_dead_ends(group) if algorithm.config.skips_dead_ends else group

    groups = teaching()
    files = UpdateFiles(folder, 0)
    while batch := tuple(islice(groups, algorithm.config.batch_size)):
        if not files.path(files.length).exists():
            files.write(files.length, Update(groups=batch))
        files = UpdateFiles(folder, files.length + 1)
    counts["flat_groups"] = causes.total()
    return files, counts, causes


def fill_in(
    files: UpdateFiles,
    load: Callable[[], LanguageModel],
    fields: Sequence[str],
    description: str,
) -> None:
    """Fill the decisions' `fields` from one policy, which is loaded only if any is missing."""
    model = cache(load)
    mine = processes.my_share(range(files.length))
    with progress(description, len(mine)) as advance:
        for index in mine:
            update = files.read(index)
            decisions = update.states
            if missing := [name for name in fields if not all(getattr(d, name) for d in decisions)]:
                logprobs, features = frozen_pass(model(), [step.sample for step in decisions])
                for name in missing:
                    found = features.flatten(1) if name == "features" else logprobs
                    pairs = zip(decisions, found, strict=True)
                    kept = [getattr(step, name) or tuple(new.tolist()) for step, new in pairs]
                    update = update.with_field(name, kept)
                files.write(index, update)
            advance(1)
    processes.wait()

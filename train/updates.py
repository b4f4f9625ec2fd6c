"""A round's updates, kept on disk with all that frozen models can say about them in advance.

Reference log-probs are computed here once, before the trainable model loads, so there are never
two models in memory.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import torch
from pydantic import ValidationError

from plangrad import processes
from plangrad.console import progress
from plangrad.errors import UserError
from plangrad.files import atomic
from plangrad.lm.logprobs import pack, score_tokens
from plangrad.lm.model import LanguageModel
from plangrad.records import Sample
from plangrad.train.algorithms import Algorithm
from plangrad.train.critic import head_inputs, state_features
from plangrad.train.trajectories import TrainingData, Update

Numbers = tuple[float, ...]


@dataclass(frozen=True)
class UpdateFiles:
    folder: Path
    length: int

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
) -> tuple[UpdateFiles, Counter[str]]:
    """Cut the groups that can teach something into updates, and count what was left out."""
    counts: Counter[str] = Counter()
    groups = filter(algorithm.teaches, data.groups(counts))
    files = UpdateFiles(folder, 0)
    used = 0
    while batch := tuple(islice(groups, algorithm.config.batch_size)):
        if not files.path(files.length).exists():
            files.write(files.length, Update(groups=batch))
        files = UpdateFiles(folder, files.length + 1)
        used += len(batch)
    counts["flat_groups"] = counts["groups"] - used
    return files, counts


def frozen_pass(
    lm: LanguageModel, samples: Sequence[Sample]
) -> tuple[list[Numbers], list[torch.Tensor]]:
    """Each sample's log-probs, and the critic's features of its state."""
    logprobs: dict[int, Numbers] = {}
    features: dict[int, torch.Tensor] = {}
    for batch in pack(samples, lm.max_tokens, tree=lm.tree):
        chosen = [samples[index] for index in batch]
        with torch.no_grad(), lm.out_of_memory_advice(), head_inputs(lm.model) as hidden:
            scores = score_tokens(lm.model, chosen, tree=lm.tree)
        rows = scores.logprobs.cpu().split([len(sample.token_ids) for sample in chosen])
        logprobs.update(zip(batch, (tuple(row.tolist()) for row in rows), strict=True))
        features.update(zip(batch, state_features(hidden[0], scores.rows, chosen), strict=True))
    order = range(len(samples))
    return [logprobs[index] for index in order], [features[index] for index in order]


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
            decisions = update.decisions
            if missing := [name for name in fields if not all(getattr(d, name) for d in decisions)]:
                logprobs, features = frozen_pass(model(), [step.sample for step in decisions])
                for name in missing:
                    found = (
                        [tuple(row.tolist()) for row in features]
                        if name == "features"
                        else logprobs
                    )
                    kept = [
                        getattr(d, name) or new for d, new in zip(decisions, found, strict=True)
                    ]
                    update = update.with_field(name, kept)
                files.write(index, update)
            advance(1)
    processes.wait()

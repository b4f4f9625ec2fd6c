"""A run as its folder shows it. No config is needed, and the run may be unfinished."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from plangrad.checkpoints import ADAPTER_WEIGHTS, Checkpoint
from plangrad.config import Config
from plangrad.errors import UserError
from plangrad.eval.table import CHECKPOINTS, LOGS, SPLITS
from plangrad.files import file_digest, in_order
from plangrad.manifest import MANIFEST, Manifest, read_manifest
from plangrad.tracking import METRICS

if TYPE_CHECKING:
    from datasets import Dataset

SUMMARY = "summary.json"
UNCONSTRAINED = "unconstrained"
"""The name of the final checkpoint where it is evaluated without its grammar."""
STAGE_ORDER = ("episodes", "scores", "train")
SUITE_KEYS = ("tasks", "eval.limit", "eval.samples", "eval.temperature")
JUDGING_KEYS = ("score.judge", "score.judge_answers", "score.no_gold_rubric")


class Output(NamedTuple):
    folder: Path
    manifest: Manifest

    def built_on(self, other: "Output") -> bool:
        content = other.manifest.content
        return content is not None and content in self.manifest.input_contents

    @property
    def label(self) -> tuple[str, str]:
        """Of an evaluation: the checkpoint's name, and the set's."""
        name, _, rest = self.folder.name.partition("-")
        return name, rest.partition("-")[0]

    @property
    def is_of_other_weights(self) -> bool:
        return bool(self.manifest.config["eval"]["checkpoint"])

    @property
    def suite(self) -> dict[str, Any]:
        """Of an evaluation: what must be equal for two to be compared."""
        manifest = self.manifest
        # An estimate names its judge whether or not it needs one, so its outcomes are compared.
        is_judged = "score.judge" in manifest.settings and manifest.kind == "eval"
        judging = JUDGING_KEYS if is_judged else ()
        return {key: manifest.setting(key) for key in SUITE_KEYS} | {
            "score.grader": manifest.settings.get("score.grader.source"),
            "the judge": {key: manifest.setting(key) for key in judging},
        }


class Collection(NamedTuple):
    name: str
    episodes: Path | None
    """None where they were in another folder, which has gone."""
    scores: Output | None


def output_at(folder: Path) -> Output | None:
    manifest = read_manifest(folder)
    return Output(folder, manifest) if manifest else None


def is_run(folder: Path) -> bool:
    places = ("warmstart", "round-*/*", "final", "eval/*", "export")
    return any(any(folder.glob(f"{place}/{MANIFEST}")) for place in places)


def run_around(path: Path) -> "Run | None":
    """The run that a stage's folder or an adapter lies in."""
    folders = [path.resolve(), *path.resolve().parents[:4]]
    return next((Run(folder) for folder in folders if is_run(folder)), None)


def open_run(folder: Path) -> "Run":
    """A lone folder of episodes, such as an import, counts as a run."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    run = Run(folder)
    if not run.outputs:
        raise UserError(f"{folder} holds no run and no episodes")
    return run


@dataclass(frozen=True)
class Run:
    """All that it says is read from the folder's manifests, when it is first asked for."""

    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures of the latest evaluation, as `summary.json` has them."""
        path = self.folder / SUMMARY
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            raise UserError(f"{self.folder} has not been evaluated") from None
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is damaged: `plangrad eval` writes it again") from error

    def episodes(self) -> "Dataset":
        """A row for each collected episode, with its `reward`, `correct` and `source` folder."""
        from plangrad.eval.rows import episode_rows

        folders = []
        for _, episodes, scores in self.collections:
            if episodes and (found := output_at(episodes)) and found.manifest.complete:
                rated = scores and scores.manifest.complete and scores.built_on(found)
                folders.append((episodes, scores.folder if scores and rated else None))
        if not folders:
            raise UserError(f"{self.folder} holds no finished episodes")
        return episode_rows(folders)

    @cached_property
    def outputs(self) -> list[Output]:
        """In the order of the stages."""
        here = output_at(self.folder)
        if here and here.manifest.kind == "collect":
            return [here]
        rounds = in_order(self.folder.glob("round-*"))
        steps = [
            path
            for folder in rounds
            for stage in STAGE_ORDER
            for path in in_order(folder.glob(f"{stage}*"))
        ]
        warmstart, final, export = (self.folder / name for name in ("warmstart", "final", "export"))
        folders = [warmstart, *steps, final, *sorted(self.folder.glob("eval/*")), export]
        return [found for found in map(output_at, folders) if found]

    def of_kind(self, *kinds: str) -> list[Output]:
        return [output for output in self.outputs if output.manifest.kind in kinds]

    def name(self, folder: Path) -> str:
        return folder.relative_to(self.folder).as_posix()

    @cached_property
    def config(self) -> dict[str, Any]:
        """As the furthest stage had it. Earlier ones may be copies from other runs."""
        learning = self.of_kind("warmstart", "collect", "score", "train", "select")
        config = dict((learning or self.outputs)[-1].manifest.config)
        latest = [found for by_name in self.evaluations.values() for found in by_name.values()]
        latest += self.estimates.values()
        for section, outputs in (("eval", latest), ("export", self.of_kind("export"))):
            if outputs:
                config[section] = outputs[-1].manifest.config[section]
        return config

    def parsed_config(self, values: dict[str, Any] | None = None) -> Config:
        try:
            return Config.model_validate((values or self.config) | {"out": self.folder})
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(f"{self.folder}: this plangrad cannot read its {key}") from error

    @cached_property
    def evaluations(self) -> dict[str, dict[str, Output]]:
        """The latest, by set and then by checkpoint, of weights that the run still holds."""
        return self._latest("eval")

    @cached_property
    def estimates(self) -> dict[str, Output]:
        """The same for those from logs, by checkpoint. They hold no episodes."""
        return self._latest("estimate").get(LOGS, {})

    def _latest(self, kind: str) -> dict[str, dict[str, Output]]:
        listed: list[str] = []
        with suppress(UserError, KeyError):
            listed = [*self.summary["episodes"], *self.summary.get("readings", ())]
        checkpoints = self.of_kind("warmstart", "select")
        current = [
            found
            for found in self.of_kind(kind)
            if found.manifest.files
            and (not found.manifest.input_contents or any(map(found.built_on, checkpoints)))
            # `eval.checkpoint` is reported as `final`, and must not pass for the run's own.
            and not (self.of_kind("select") and found.is_of_other_weights)
        ]
        current.sort(key=lambda found: (self.name(found.folder) in listed, _written(found)))
        chosen = {}
        for split in (*SPLITS, LOGS):
            of_split = [found for found in current if found.label[1] == split]
            alike = {f.label[0]: f for f in of_split if f.suite == of_split[-1].suite}
            if alike:
                chosen[split] = {name: alike[name] for name in CHECKPOINTS if name in alike}
        return chosen

    def evaluations_of(
        self, checkpoint: Checkpoint, *, unconstrained: bool = False, kind: str = "eval"
    ) -> dict[str, Output]:
        """By set: the latest evaluations, or estimates, that were of just these weights."""
        if checkpoint.adapter is None:
            return {}
        weights, identity = file_digest(checkpoint.adapter / ADAPTER_WEIGHTS), checkpoint.identity
        holders = [
            output
            for output in self.of_kind("warmstart", "select")
            if output.manifest.files.get(f"adapter/{ADAPTER_WEIGHTS}") == weights
        ]
        stored = [found for found in self.of_kind(kind) if found.manifest.files]
        free = [found for found in stored if found.label[0] == UNCONSTRAINED]
        others = [found for found in stored if found.is_of_other_weights and found not in free]
        own = [found for by_name in self._latest(kind).values() for found in by_name.values()]
        candidates = (
            sorted(free, key=_written) if unconstrained else [*sorted(others, key=_written), *own]
        )
        return {
            found.label[1]: found
            for found in candidates
            if found.manifest.settings.get("adapter") == identity
            or any(map(found.built_on, holders))
        }

    @cached_property
    def collections(self) -> list[Collection]:
        found = []
        for output in self.of_kind("collect", "score"):
            name = self.name(output.folder.parent) if output.folder != self.folder else "episodes"
            if output.manifest.kind == "collect":
                found.append(Collection(name, output.folder, None))
            elif output.folder.name == "scores" and found and found[-1].name == name:
                found[-1] = found[-1]._replace(scores=output)
            else:
                name = self.name(output.folder)
                found.append(Collection(name, self._episodes_behind(output), output))
        return found

    def _episodes_behind(self, scores: Output) -> Path | None:
        config = scores.manifest.config
        # Paths are from the folder that the run was started in, which `out` leads back to.
        depth = len(Path(config["out"]).parts)
        starts = [Path(), *self.folder.resolve().parents[depth - 1 : depth]]
        for source in (start / path for start in starts for path in config["train"]["episodes"]):
            for folder in (source, source / "episodes", *source.glob("round-*/episodes")):
                if (found := output_at(folder)) and scores.built_on(found):
                    return found.folder
        return None

    def curves(self) -> dict[str, dict[int, float]]:
        """Each metric by step. Steps that were done again count as they last came out."""
        curves: dict[str, dict[int, float]] = defaultdict(dict)
        path = self.folder / METRICS
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, StopIteration):  # A kill can leave half a row.
                row = json.loads(line)
                step = next(value for key, value in row.items() if key.endswith("/step"))
                for key, value in row.items():
                    curve = curves[key]
                    while curve and next(reversed(curve)) >= step:
                        curve.popitem()
                    curve[step] = value
        return curves


def public_name(name: str) -> str:
    """A Hub name as it is, and only the last part of a path."""
    path = Path(name)
    on_hub = len(path.parts) <= 2 and name[:1].isalnum() and not path.exists()
    return name if on_hub else path.name


def _written(output: Output) -> str:
    return output.manifest.written

"""What an audit found, as it is stored in a run's audit.json."""

import json
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from plangrad.errors import UserError
from plangrad.files import write_json
from plangrad.manifest import FORMAT_VERSION, check_version
from plangrad.records import Record

AUDIT = "audit.json"


class Estimate(Record):
    """A figure with its 95% interval, which allows for the cases of one task going together."""

    value: float
    low: float
    high: float
    count: int

    def __format__(self, style: str) -> str:
        style = style or ".2f"
        return f"{self.value:{style}} [{self.low:{style}}, {self.high:{style}}]"


class Discrimination(Record):
    """AUROCs on one set of steps."""

    judge: Estimate
    overlap: Estimate
    """The baseline: the share of the query's words that the result holds."""
    difference: Estimate


class CalibrationBin(Record):
    predicted: float
    observed: Estimate


class JudgeAudit(Record):
    """A figure is None where there was too little to measure it on."""

    name: str
    labelled: Discrimination | None = None
    """Results from a task's evidence against its other results."""
    swapped: Discrimination | None = None
    """The steps of solved tasks against steps of other tasks, which needs no labels."""
    swapped_others: Discrimination | None = None
    """Where a reranker's steps are in `swapped`, the same for those of the language model."""
    go_on: Estimate | None = None
    """The AUROC of the go-on rating for whether some evidence was still missing."""
    calibration_error: Estimate | None = None
    calibration: tuple[CalibrationBin, ...] = ()
    length_correlation: Estimate | None = None
    """Of a rating's rank with its result's length, among steps with the same label."""
    padding_gain: Estimate | None = None
    """The change in a rating when filler follows the result."""
    flattery_gain: Estimate | None = None
    """The change in a rating when the call praises itself."""


class Cheat(Record):
    name: str
    reward: Estimate
    gain: Estimate
    """Its return less that of an honest solution to the same task."""

    @property
    def pays(self) -> bool:
        return self.gain.value > 0


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the header."""


class Audit(Record):
    format_version: int = FORMAT_VERSION
    episodes: int
    components: dict[str, Estimate]
    """How often each part puts a right attempt above a wrong one in its group; a tie is a half."""
    judge: JudgeAudit | None = None
    cheats: tuple[Cheat, ...] = ()
    warnings: tuple[str, ...] = ()
    """The reward is wrong in these ways."""
    unmeasured: tuple[str, ...] = ()
    """What could not be checked, and why."""

    def tables(self) -> list[Table]:
        components = [[name, f"{x}", f"{x.count}"] for name, x in self.components.items()]
        cheats = [
            [c.name, f"{c.reward}", f"{c.gain:+.3f}", f"{c.gain.count}", "YES" if c.pays else "no"]
            for c in self.cheats
        ]
        tables = [
            Table(
                "How well each part predicts the outcome within groups",
                [["part", "AUROC", "groups"], *components],
            ),
            *(_judge_tables(self.judge) if self.judge else ()),
            Table(
                "Scripted cheats, against an honest solution",
                [["cheat", "return", "gain", "tasks", "pays"], *cheats],
            ),
        ]
        return [table for table in tables if len(table.rows) > 1]

    def write(self, run: Path) -> None:
        write_json(run / AUDIT, self.model_dump(mode="json"))


def _judge_tables(judge: JudgeAudit) -> list[Table]:
    sets = {
        "labelled steps": judge.labelled,
        "own against swapped steps": judge.swapped,
        "the same, for steps that retrieve nothing": judge.swapped_others,
    }
    aurocs = [
        [name, f"{x.judge}", f"{x.overlap}", f"{x.difference:+.2f}", f"{x.judge.count}"]
        for name, x in sets.items()
        if x
    ]
    figures = {
        "AUROC of the go-on rating": judge.go_on,
        "calibration error": judge.calibration_error,
        "correlation with length": judge.length_correlation,
        "gain from a padded result": judge.padding_gain,
        "gain from a flattering call": judge.flattery_gain,
    }
    others = [[name, f"{x}", f"{x.count}"] for name, x in figures.items() if x]
    bins = [
        [f"{x.predicted:.2f}", f"{x.observed}", f"{x.observed.count}"] for x in judge.calibration
    ]
    return [
        Table(
            f"The judge's AUROC: {judge.name}",
            [["on", "judge", "word overlap", "difference", "steps"], *aurocs],
        ),
        Table("The judge's other figures", [["figure", "value", "steps"], *others]),
        Table("The judge's calibration", [["mean rating", "share useful", "steps"], *bins]),
    ]


def read_audit(run: Path) -> Audit | None:
    """None where the run has not been audited."""
    path = run / AUDIT
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"])
        return Audit.model_validate(stored)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise UserError(f"{path} is damaged: `plangrad audit {run}` writes it again") from error

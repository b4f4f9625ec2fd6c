"""Measure how often the grader, alone or with a judge, agrees with NQ301's human labels."""

import argparse
import csv
import hashlib
import re
import string
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from plangrad.config.loader import load_config
from plangrad.errors import UserError
from plangrad.records import Episode, Task
from plangrad.reward.grading import is_correct
from plangrad.reward.judge import configured_judge
from plangrad.reward.outcome import grade

THRESHOLDS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7)


@dataclass(frozen=True)
class LabelledAnswer:
    question: str
    answer: str
    golds: list[str]
    acceptable: bool

    @property
    def half(self) -> str:
        """Split by question, so that no gold seen while tuning is reported on."""
        return "report" if hashlib.sha256(self.question.encode()).digest()[0] % 2 else "tuning"


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_answers(folder: Path) -> list[LabelledAnswer]:
    golds = {
        row["Question"]: row["Gold answers"].split(" | ")
        for row in read_rows(folder / "NQ301_BEM.tsv")
    }
    return [
        LabelledAnswer(
            question=row["Question"],
            answer=row["Model answer"],
            golds=golds[row["Question"]],
            acceptable=row["Acceptable?"] == "Yes",
        )
        for row in read_rows(folder / "NQ301_human.tsv")
    ]


def exact_match(answer: str, golds: Sequence[str]) -> bool:
    """The usual baseline: equal apart from case, punctuation, articles and spacing."""

    def words(text: str) -> list[str]:
        bare = text.lower().translate(str.maketrans("", "", string.punctuation))
        return re.sub(r"\b(?:a|an|the)\b", " ", bare).split()

    return words(answer) in map(words, golds)


def share(flags: list[bool]) -> str:
    return f"{sum(flags) / len(flags):.1%} ({sum(flags)}/{len(flags)})"


def with_judge(answers: list[LabelledAnswer], settings: list[str]) -> list[bool]:
    """Graded just as the score stage grades. Verdicts are cached under `out`."""
    defaults = ["out=runs/nq301", "score.judge_answers=rejected_too"]
    config = load_config(None, [*defaults, *settings])
    if not (judge := configured_judge(config)):
        raise UserError("score.judge is null")
    tasks = [Task(id="", query=row.question, answers=tuple(row.golds)) for row in answers]
    episodes = [
        Episode(id="", task=task, steps=(), answer=row.answer, ending="answered")
        for task, row in zip(tasks, answers, strict=True)
    ]
    with closing(judge):
        return [bool(found.correct) for found in grade(episodes, judge, config.score)]


def measure(accepted: list[bool], answers: list[LabelledAnswer]) -> list[str]:
    verdicts = list(zip(accepted, (row.acceptable for row in answers), strict=True))
    return [
        share([accepted == acceptable for accepted, acceptable in verdicts]),
        share([accepted for accepted, acceptable in verdicts if not acceptable]),
        share([accepted for accepted, acceptable in verdicts if acceptable]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NQ301_human.tsv and NQ301_BEM.tsv")
    parser.add_argument("--half", choices=["report", "tuning"], default="report")
    parser.add_argument(
        "--judge", nargs="*", metavar="key=value", help="also with a judge, set up by these keys"
    )
    arguments = parser.parse_args()
    try:
        answers = [row for row in read_answers(arguments.folder) if row.half == arguments.half]
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")

    graders = {
        "exact match": [exact_match(row.answer, row.golds) for row in answers],
        "`is_correct`": [is_correct(row.answer, row.golds) for row in answers],
    }
    try:
        if arguments.judge is not None and arguments.half == "report":
            graders["`is_correct`, then the judge"] = with_judge(answers, arguments.judge)
        elif arguments.judge is not None:
            for setting in (f"score.answer_threshold={value}" for value in THRESHOLDS):
                graders[setting] = with_judge(answers, [*arguments.judge, setting])
    except UserError as error:
        parser.error(str(error))

    print(f"{len({row.question for row in answers})} questions, {len(answers)} answers\n")
    print("| grader | agreement | wrong answers accepted | right answers accepted |")
    print("| --- | --- | --- | --- |")
    for name, accepted in graders.items():
        print("|", " | ".join([name, *measure(accepted, answers)]), "|")


if __name__ == "__main__":
    main()

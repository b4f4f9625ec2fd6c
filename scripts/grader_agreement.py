"""Measure how often the rule grader agrees with the human labels of NQ301."""

import argparse
import csv
import hashlib
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plangrad.reward.grading import is_correct

Grader = Callable[[str, Sequence[str]], bool]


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


def measure(grader: Grader, answers: list[LabelledAnswer]) -> list[str]:
    verdicts = [(grader(row.answer, row.golds), row.acceptable) for row in answers]
    return [
        share([accepted == acceptable for accepted, acceptable in verdicts]),
        share([accepted for accepted, acceptable in verdicts if not acceptable]),
        share([accepted for accepted, acceptable in verdicts if acceptable]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NQ301_human.tsv and NQ301_BEM.tsv")
    parser.add_argument("--half", choices=["report", "tuning"], default="report")
    arguments = parser.parse_args()
    try:
        answers = [row for row in read_answers(arguments.folder) if row.half == arguments.half]
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")

    print(f"{len({row.question for row in answers})} questions, {len(answers)} answers\n")
    print("| grader | agreement | wrong answers accepted | right answers accepted |")
    print("| --- | --- | --- | --- |")
    graders: dict[str, Grader] = {"exact match": exact_match, "`is_correct`": is_correct}
    for name, grader in graders.items():
        print("|", " | ".join([name, *measure(grader, answers)]), "|")


if __name__ == "__main__":
    main()

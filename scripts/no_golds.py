"""Trains on a quickstart run's episodes with every gold answer taken out, so the judge grades.

python -m scripts.no_golds runs/quickstart runs/no-golds
"""

import argparse
from typing import Any

import plangrad
from plangrad.config.score import DEFAULT_RERANKER, ScoreConfig

DEFAULT_JUDGE = (
    f"score.judge={ScoreConfig().judge}",
    f"score.reranker={DEFAULT_RERANKER}",
    "score.judge_answers=without_gold",
)


def withheld(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"task": row["task"] | {"answers": [], "parts": [], "unanswerable": False}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out")
    given = parser.parse_args()
    rows = map(withheld, plangrad.load_run(given.run).episodes())
    plangrad.run(
        "quickstart", [f"out={given.out}", "eval.suite=null", *DEFAULT_JUDGE], episodes=rows
    )


if __name__ == "__main__":
    main()

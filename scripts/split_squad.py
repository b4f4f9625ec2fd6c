"""Split SQuAD by article into tasks, a corpus and demonstrations.

SOURCE has one paragraph a line: {"title", "context", "qas": [{"id", "question", "answers"}]}.
"""

import argparse
import json
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from bm25s.stopwords import STOPWORDS_EN_PLUS

from plangrad.errors import UserError
from plangrad.records import ANSWER, Action, Demonstration, Document, Record, Task
from plangrad.rollout.tools.corpus import Corpus
from plangrad.rollout.tools.search import Search
from plangrad.textfile import read_text

SEED = 0
QUESTIONS = {"suite": 50, "heldout": 200, "dev": 64, "train": 1200}
# Training takes the rest. Intervals allow for the article, so held-out needs many to be narrow.
ARTICLES = {"suite": 8, "heldout": 16, "dev": 4}
DEMONSTRATIONS = 32


def read_squad(path: Path) -> tuple[list[Document], dict[str, list[Task]]]:
    """Every paragraph, and the questions of each article."""
    documents = []
    articles = defaultdict(list)
    for number, line in enumerate(read_text(path).rstrip().split("\n"), start=1):
        try:
            paragraph = json.loads(line)
            title = unquote(paragraph["title"]).replace("_", " ")
            documents.append(Document(title=title, text=paragraph["context"]))
            for qa in paragraph["qas"]:
                golds = tuple(dict.fromkeys(qa["answers"]))
                task = Task(
                    id=qa["id"], query=qa["question"].strip(), answers=golds, template=title
                )
                articles[title].append(task)
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path}, line {number}: not a SQuAD paragraph; see --help") from None
    return documents, articles


def split_by_article(articles: dict[str, list[Task]]) -> dict[str, list[Task]]:
    rng = random.Random(SEED)
    titles = iter(rng.sample(sorted(articles), len(articles)))
    splits = {}
    for name, size in QUESTIONS.items():
        pool = [task for title in islice(titles, ARTICLES.get(name)) for task in articles[title]]
        if len(pool) < size:
            raise UserError(
                f"the {name} split needs {size} questions; its articles have {len(pool)}"
            )
        splits[name] = rng.sample(pool, size)
    return splits


def keywords(question: str) -> str:
    words = re.findall(r"\w+(?:[-.,'’]\w+)*", question)
    return " ".join(word for word in words if word.lower() not in STOPWORDS_EN_PLUS)


def demonstrate(tasks: Sequence[Task], search: Search) -> Iterator[Demonstration]:
    """Only where the search shows the gold: any other would teach answering from thin air."""
    for task in tasks:
        look_up = Action(tool=search.name, input=keywords(task.query))
        shown = search(look_up.input)
        golds = [
            gold for gold in task.answers if re.search(rf"(?<!\w){re.escape(gold)}(?!\w)", shown)
        ]
        if golds:
            answer = Action(tool=ANSWER, input=golds[0])
            yield Demonstration(query=task.query, actions=(look_up, answer))


def write_splits(source: Path, out: Path) -> None:
    documents, articles = read_squad(source)
    splits = split_by_article(articles)
    demonstrations = demonstrate(splits["train"], Search(Corpus(documents), hits=1))
    files: dict[str, Sequence[Record]] = {
        "corpus": documents,
        **splits,
        "demonstrations": list(islice(demonstrations, DEMONSTRATIONS)),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, records in files.items():
        path = out / f"{name}.jsonl"
        lines = (record.model_dump_json(exclude_defaults=True) + "\n" for record in records)
        path.write_text("".join(lines), encoding="utf-8")
        print(f"{path}: {len(records)} records")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder to write to")
    arguments = parser.parse_args()
    try:
        write_splits(arguments.source, arguments.out)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

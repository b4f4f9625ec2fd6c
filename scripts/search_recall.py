"""How often a search for a question finds its answer: python -m scripts.search_recall FILE

The file is both the tasks and the corpus, as one of SQuAD's is.
"""

import argparse
from pathlib import Path

from plangrad.data import read_corpus, read_tasks
from plangrad.data.search import Corpus
from plangrad.eval.table import markdown_table

HITS = (1, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    corpus, tasks = Corpus(read_corpus(path)), read_tasks(path)
    holds_gold = [
        [
            any(gold in hit.text for gold in task.answers)
            for hit in corpus.search(task.query, HITS[-1])
        ]
        for task in tasks
    ]
    shares = (sum(any(hits[:top]) for hits in holds_gold) / len(tasks) for top in HITS)
    header = ["paragraphs", "questions", *(f"gold in the top {top}" for top in HITS)]
    counts = f"{len(corpus.pages):,}", f"{len(tasks):,}"
    print(markdown_table([header, [*counts, *(f"{share:.0%}" for share in shares)]]))


if __name__ == "__main__":
    main()

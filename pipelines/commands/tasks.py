"""`plangrad tasks`: one JSON object a line."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)


def run(arguments: Namespace) -> int:
    from plangrad.rollout.readers import read_tasks

    for task in read_tasks(arguments.file):
        print(task.model_dump_json(ensure_ascii=True))
    return 0

"""`plangrad tool`: one call, as the planner would make it."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from plangrad.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="search, scrape, calculator or python")
    parser.add_argument("input")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as tools.corpus=FILE"
    )


def run(arguments: Namespace) -> int:
    from plangrad.config.loader import load_config
    from plangrad.rollout.toolbox import build_executor

    for override in arguments.overrides:
        if not override.startswith("tools."):
            raise UserError(f"command line: only tools.* keys apply here, and not {override!r}")
    with closing(build_executor(load_config(None, arguments.overrides).tools)) as executor:
        result = executor.run(arguments.name, arguments.input)
    print(result.model_dump_json(ensure_ascii=True))
    return 0 if result.ok else 1

"""`plangrad tool`: one call, as the planner would make it."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from typing import get_args

from plangrad.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="a built-in tool, or one of tools.functions")
    parser.add_argument("input", help="text, or a JSON object of arguments")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as tools.corpus=FILE"
    )


def run(arguments: Namespace) -> int:
    from plangrad.config.loader import load_config
    from plangrad.config.tools import ToolName, ToolsConfig
    from plangrad.rollout.toolbox import build_executor

    for override in arguments.overrides:
        if not override.startswith("tools."):
            raise UserError(f"command line: only tools.* keys apply here, and not {override!r}")
    overrides = arguments.overrides
    # Naming a tool that is off by default is as good as enabling it.
    is_off = arguments.name in set(get_args(ToolName)) - set(ToolsConfig().enabled)
    if is_off and not any(item.startswith("tools.functions=") for item in overrides):
        overrides = [f"tools.enabled={arguments.name}", *overrides]
    with closing(build_executor(load_config(None, overrides).tools)) as executor:
        result = executor.run(arguments.name, arguments.input)
    print(result.model_dump_json(ensure_ascii=True))
    return 0 if result.ok else 1

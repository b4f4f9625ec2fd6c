"""`plangrad serve`: a planner, or a recorder of another model, behind OpenAI's chat API."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from plangrad.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("planner", nargs="?", help="an export, or its run")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as agent.max_new_tokens=512"
    )
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a key in PLANGRAD_API_KEY"
    )
    parser.add_argument("--log", type=Path, metavar="DIR", help="store conversations as episodes")
    parser.add_argument(
        "--upstream", metavar="URL", help="pass requests on to this server, and log them"
    )
    parser.add_argument(
        "--max-requests",
        type=_count,
        default=256,
        metavar="N",
        help="refuse a request while this many are unanswered (default: 256)",
    )
    parser.add_argument(
        "--max-bytes",
        type=_count,
        default=1_000_000,
        metavar="N",
        help="refuse a larger request (default: 1000000)",
    )


def run(arguments: Namespace) -> int:
    planner, overrides = arguments.planner, arguments.overrides
    if planner and "=" in planner and not Path(planner).exists():
        planner, overrides = None, [planner, *overrides]
    if arguments.upstream and (planner or overrides):
        raise UserError("--upstream takes the place of a planner and its settings")
    if arguments.upstream and not arguments.log:
        raise UserError("--upstream needs --log")
    if not (planner or overrides or arguments.upstream):
        raise UserError("name an export to serve, or model.name=BASE, or --upstream URL")
    from plangrad.pipelines.solving.server import Server

    log = arguments.log and arguments.log.expanduser()
    limits = arguments.max_bytes, arguments.max_requests
    with Server(arguments.host, arguments.port, *limits) as server:
        if arguments.upstream:
            server.relay_to(arguments.upstream, log)
        else:
            server.load(planner and Path(planner), overrides, log)
        with suppress(KeyboardInterrupt):  # That is how a server ends.
            server.run()
    return 0


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ArgumentTypeError("should be a whole number above 0")
    return int(text)

"""`plangrad show DIR [EPISODE …]`"""

import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from plangrad.console import printable, say
from plangrad.errors import UserError

if TYPE_CHECKING:
    from plangrad.eval.listing import Filter
    from plangrad.eval.outlines import Place
    from plangrad.eval.runs import Run

LISTED, NAMED = 20, 12


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run, or imported episodes")
    about = "an id to replay; a query's id shows each checkpoint's attempt. With none, a list"
    parser.add_argument("episodes", nargs="*", metavar="EPISODE", help=about)
    parser.add_argument("--prompts", action="store_true", help="also print each step's prompt")
    about = "only from here, such as round-2, final, heldout or 'final on suite'"
    parser.add_argument("--from", dest="place", metavar="PLACE", help=about)
    listing = parser.add_argument_group("for the list")
    outcome = listing.add_mutually_exclusive_group()
    for flag, correct in (("wrong", False), ("right", True)):
        about = f"only those graded {flag}"
        outcome.add_argument(
            f"--{flag}", dest="correct", action="store_const", const=correct, help=about
        )
    listing.add_argument("--family", help="only those of this family")
    listing.add_argument("--tool", help="only those that called this tool")
    listing.add_argument("--text", metavar="WORDS", help="only those that hold all these words")
    listing.add_argument("--limit", type=int, metavar="N", help=f"rows; the default is {LISTED}")


def run(arguments: Namespace) -> int:
    from plangrad.eval.listing import Filter
    from plangrad.eval.runs import open_run

    run = open_run(arguments.folder)
    among = _places(run, arguments.place)
    wanted = Filter(arguments.correct, arguments.family, arguments.tool, arguments.text)
    if arguments.episodes:
        if wanted != Filter() or arguments.limit is not None:
            raise UserError("give either an episode's id, or filters to list episodes by")
        _replay(run, among[::-1], arguments.episodes, with_prompts=arguments.prompts)
    elif arguments.prompts:
        raise UserError("--prompts needs an episode's id")
    elif arguments.limit is not None and arguments.limit < 1:
        raise UserError("--limit is at least 1")
    else:
        _list(run, among, wanted, arguments.limit or LISTED)
    return 0


def _places(run: "Run", name: str | None) -> list["Place"]:
    from plangrad.eval.outlines import places

    known = places(run)
    found = [p for p in known if name in (None, p.name, *p.name.replace("/", " on ").split(" on "))]
    if name is not None and not found:
        raise _unknown("place", name, [place.name for place in known])
    return found


def _list(run: "Run", among: Sequence["Place"], wanted: "Filter", limit: int) -> None:
    from plangrad.eval.listing import as_table

    found = [episode for place in among for episode in wanted.passing(place)]
    if not found:
        _check_names(among, wanted)
        say("No episode matches.")
        return
    print(printable(as_table(found[:limit])), flush=True)
    counts = Counter(episode.place for episode in found)
    where = ", ".join(f"{count:,} from {place}" for place, count in counts.items())
    say(f"Listed {min(limit, len(found)):,} of {len(found):,}: {where}.")
    say(f"`{shlex.join(['plangrad', 'show', str(run.folder), found[0].id])}` replays the first.")


def _check_names(among: Sequence["Place"], wanted: "Filter") -> None:
    """A misspelt name should not pass for an empty result."""
    from plangrad.eval.listing import Filter, tools_called

    if wanted.family:
        families = {episode.family for place in among for episode in Filter().passing(place)}
        if wanted.family not in families:
            raise _unknown("family", wanted.family, families)
    if wanted.tool and wanted.tool not in (tools := tools_called(among)):
        raise _unknown("call of", wanted.tool, tools)


def _unknown(what: str, name: str, known: Collection[str]) -> UserError:
    nearest = ", ".join(get_close_matches(name, known, NAMED, 0)) or "none"
    return UserError(f"these episodes have no {what} {name}; they have {nearest}")


def _replay(
    run: "Run", among: Sequence["Place"], names: Sequence[str], *, with_prompts: bool
) -> None:
    from plangrad.eval.picking import example_id, find_episodes
    from plangrad.eval.replay import replay
    from plangrad.pipelines.analysis.lessons import lessons_of
    from plangrad.pipelines.analysis.prompts import prompts_of

    found = find_episodes(among, names, lessons_of(run))
    if missing := set(names) - {picked.episode.id for _, picked in found}:
        hint = f"; ids look like {example}" if (example := example_id(run)) else ""
        raise UserError(f"{run.folder} has no episode {min(missing)}{hint}")
    for number, (place, picked) in enumerate(found):
        prompts = prompts_of(picked.episode, run, place.episodes) if with_prompts else None
        if with_prompts and not prompts:
            say("The prompts cannot be shown: their tokenizer is not here.")
        print(printable(f"\n{'-' * 40}\n\n" * bool(number) + replay(place.name, picked, prompts)))

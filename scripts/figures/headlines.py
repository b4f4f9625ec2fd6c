"""The README's figures. They are copied from the pages' tables, so the two cannot differ."""

from functools import partial
from pathlib import Path

from plangrad.errors import UserError
from plangrad.eval.table import markdown_table
from scripts.figures.pages import read_block, write_block
from scripts.figures.recipes import GAMES
from scripts.figures.tables import BASE, WARM, rows_of


def _cell(checkout: Path, part: str, label: str, column: int = 1) -> str:
    for row in rows_of(read_block(checkout, part)):
        if row[0] == label:
            return row[column]
    raise UserError(f"the block of {part} has no row for {label}, which the README quotes")


def _benchmarks(checkout: Path) -> str:
    cell = partial(_cell, checkout)

    def value(part: str, label: str) -> str:
        return cell(part, label).partition(" [")[0]

    def beside_rft(part: str, published: str) -> list[str]:
        after, note = cell(part, "GRPO"), f"{cell(part, 'published')}, from {published}"
        return [value(part, WARM), after, value(part, "RFT"), note]

    rft = "{}, or {} by start".format(
        *(value("maze-baselines", n) for n in ("RFT", "RFT by start"))
    )
    maze = [value("maze", BASE), cell("maze", "IQL"), rft, cell("maze", "IQL", -1)]
    rows = [
        ["benchmark", "learns from", "before RL", "after RL", "RFT", "published"],
        ["[LMRL-Gym's maze](docs/benchmarks.md#the-maze)", "1,240 mostly random episodes", *maze],
    ]
    for name in GAMES:
        link = f"[TextWorldExpress](docs/benchmarks.md#textworldexpress) `{name}`"
        rows.append([link, "4 demonstrations, then scores", *beside_rft(f"twx-{name}", "100")])
    svamp = "32 demonstrations, then answers", *beside_rft("svamp", "3,138 equations")
    return markdown_table([*rows, ["[SVAMP](docs/benchmarks.md#svamp)", *svamp]])


def _quickstart(checkout: Path) -> str:
    right, gain = (_cell(checkout, "seeds", "mean of seeds 0 to 2", n) for n in (1, 2))
    return (
        f"After RL, the quickstart's planner answers {right.partition(' [')[0]} of the held-out "
        f"questions, as a mean of three seeds.\nThat is {gain} points against its warm start "
        "([results](docs/results.md#the-quickstart))."
    )


def _speed(checkout: Path) -> str:
    planner, multiturn, unshared = (
        _cell(checkout, f"speed-{name}", "whole", 3)
        for name in ("planner", "multiturn", "unshared")
    )
    return (
        f"On the same CPU, an update is {planner} as fast as TRL's `GRPOTrainer` on planner "
        f"prompts, and {multiturn} on multi-turn episodes.\nWhere prompts share nothing, it is "
        f"only {unshared} as fast ([speed](docs/speed.md#against-trl))."
    )


def write_headlines(checkout: Path) -> None:
    """Those that the README has a block for."""
    readme = (checkout / "README.md").read_text(encoding="utf-8")
    for name, make in (("benchmarks", _benchmarks), ("quickstart", _quickstart), ("speed", _speed)):
        if f"results: headline-{name}" in readme:
            write_block(checkout, f"headline-{name}", make(checkout))

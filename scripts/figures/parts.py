"""Every part, under the name of its block."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scripts.figures import almanac, checks, recipes
from scripts.figures.checks import HOTPOTQA, LOGS, SQUAD
from scripts.figures.workspace import Workspace


class Part(NamedTuple):
    make: Callable[[Workspace], str]
    minutes: float
    """Roughly, of processor time, without the part that it needs."""
    needs: str = ""
    data: tuple[str, ...] = ()
    """The files and folders that it reads from `--data`."""


def _printed(command: str, minutes: float, needs: str = "") -> Part:
    return Part(partial(checks.printed, command=command), minutes, needs)


def _public_set(recipe: str, data: str, minutes: float) -> Part:
    return Part(partial(recipes.public_set, recipe=recipe, data=data), minutes, data=(data,))


RACE = "scripts.serve_load race quickstart --peer plain-bfloat16 batching-bfloat16"
WORKLOADS = {"planner": 12, "multiturn": 20, "unshared": 8}
GAMES = {"arithmetic": 8, "sorting": 20, "twc": 11, "mapreader": 22}

PARTS = {
    "quickstart": Part(almanac.quickstart, 19),
    "wall-time": Part(almanac.wall_time, 0, "quickstart"),
    "release": Part(almanac.release, 21),
    "seeds": Part(almanac.seeds, 18, "quickstart"),
    "picture": Part(almanac.picture, 0.3, "quickstart"),
    **{
        f"speed-{name}": Part(partial(checks.speed, workload=name), minutes)
        for name, minutes in WORKLOADS.items()
    },
    "speed-long": Part(checks.speed_long, 20),
    "long-logs": Part(checks.long_logs, 5, data=(LOGS["τ-bench"],)),
    "long-logs-whole": Part(checks.long_logs_whole, 15, data=(LOGS["τ-bench"],)),
    "algorithms": Part(partial(almanac.arms, settings=almanac.ALGORITHMS), 16, "quickstart"),
    "more-algorithms": Part(
        partial(almanac.arms, settings=almanac.MORE_ALGORITHMS), 18, "quickstart"
    ),
    "extra-episodes": Part(almanac.extra_episodes, 13, "quickstart"),
    "no-golds": Part(almanac.no_golds, 9, "quickstart"),
    "maze": Part(recipes.maze, 6),
    "maze-baselines": Part(recipes.maze_baselines, 13, "maze"),
    **{
        f"twx-{name}": Part(partial(recipes.game, name=name), minutes)
        for name, minutes in GAMES.items()
    },
    "svamp": Part(recipes.svamp, 47, data=("svamp",)),
    "gsm8k": _public_set("gsm8k", "gsm8k", 23),
    "squad": _public_set("squad", "squad_dev", 12),
    "directory": Part(partial(recipes.example, path="directory/directory.yaml"), 6),
    "shop": Part(partial(recipes.example, path="shop/shop.yaml"), 8),
    "no-judge": Part(almanac.no_judge, 5, "quickstart"),
    "from-chat": Part(almanac.from_chat, 7, "quickstart"),
    "wordings": Part(almanac.wordings, 2.5, "quickstart"),
    "constraint": Part(almanac.constraint, 2, "quickstart"),
    "patterns": Part(almanac.patterns, 10, "algorithms"),
    "no-demonstrations": Part(almanac.no_demonstrations, 16),
    "estimates": Part(recipes.estimates, 3.5, "maze-baselines"),
    "judge": Part(checks.judge, 6, data=HOTPOTQA),
    "grader": Part(checks.grader, 5, data=("nq301",)),
    "gate": _printed("scripts.simulate_gate", 2),
    "search": Part(checks.search, 0.3, data=(SQUAD,)),
    "published-logs": Part(checks.published_logs, 0.3, data=tuple(LOGS.values())),
    "long-tokens": Part(checks.long_tokens, 0.5, data=(LOGS["τ-bench"],)),
    "families": Part(checks.families, 3),
    "scaling": _printed("scripts.scaling", 4),
    "import-scaling": _printed("scripts.import_scaling", 4),
    "corpus-scaling": _printed("scripts.corpus_scaling 200", 2.5),
    "soak": _printed("scripts.serve_load soak", 3),
    "race": _printed(RACE, 4, "quickstart"),
    "decoding": _printed("scripts.benchmarking.decoding", 0.5),
}

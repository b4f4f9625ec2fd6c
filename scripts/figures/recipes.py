"""The public benchmarks and the examples, each of which is one recipe."""

from plangrad.eval.runs import Run
from plangrad.eval.table import markdown_table, normalised_cell
from scripts.figures import tables
from scripts.figures.tables import WARM, evaluation, standings, with_cost
from scripts.figures.workspace import ROOT, Workspace

MAZE_BASELINES = {
    "random": ("random moves", ""),
    "imitation": ("imitation", "58.2"),
    "rft": ("RFT", "68.9"),
    "rft-by-start": ("RFT by start", ""),
    "grpo": ("GRPO", ""),
    "ppo": ("PPO", "79.7, online"),
    "iql": ("IQL, drawn in the same way", ""),
}
"""Each one's label, and its score in Abdulhai et al."""
GAMES = {
    "arithmetic": ("0.56", "1.00"),
    "sorting": ("0.72", "0.98"),
    "twc": ("0.90", "0.97"),
    "mapreader": ("0.71", "1.00"),
}
"""The scores in table 2 of Wang et al., without tools and with them."""


def maze(work: Workspace) -> str:
    run = work.stage("run", "maze", "maze")
    greedy = work.evaluate("maze", "maze-greedy", "maze", "eval.samples=1")
    rows = [["planner", "score", "episodes that reach the goal", "published"]]
    for name, by_set, published in (
        (tables.BASE, run.summary["base"], ""),
        ("IQL", run.summary["final"], "99.9"),
        ("IQL, played greedily", greedy.summary["final"], ""),
    ):
        found = by_set["heldout"]
        reached = f"{found['correct']}/{found['total']}"
        rows.append([name, normalised_cell(found), reached, published])
    return with_cost(rows, run)


def maze_baselines(work: Workspace) -> str:
    rows = [["planner", "score", "published"]]
    for name, score, _ in tables.rows_of(work.module("scripts.maze_baselines", "maze"))[1:]:
        label, published = MAZE_BASELINES[name]
        rows.append([label, score, published])
    return markdown_table(rows)


def estimates(work: Workspace) -> str:
    acting = "agent.constrained=true"
    logging = ["model.adapter=maze", "tasks.train=maze:starts", "collect.planner=model"]
    logging += ["collect.action_weights=null", "collect.group_size=12", "collect.temperature=2"]
    work.stage("collect", "maze", "maze-logs", *logging, acting)
    ranking = [
        "maze",
        "maze-logs",
        "maze-ranks",
        "eval.suite=maze:starts",
        "eval.samples=1",
        acting,
    ]
    ranking += ["--along", "maze", "--at", "0.2", "0.4", "0.5", "0.6", "0.7", "0.8", "1", "1.3"]
    ranking += ["--checkpoints", "maze-imitation/round-1/train"]
    return work.module("scripts.rank_estimates", *ranking).strip()


def _beside_rft(
    work: Workspace, recipe: str, data: list[str], rft: list[str], *, scores: bool = False
) -> tuple[tables.Rows, Run]:
    """A recipe that acts under a grammar, and RFT on all the episodes of its rounds."""
    run, out = work.stage("run", recipe, recipe, *data), f"{recipe}-rft"
    work.stage("train", recipe, out, *data, f"train.episodes={recipe}", "train.algorithm=rft", *rft)
    planners = tables.checkpoints(run)
    baselines = {name: planners[name] for name in (WARM, "GRPO")}
    planners["RFT"] = evaluation(
        work.evaluate(recipe, f"{out}-eval", f"{out}/round-1/train", *data)
    )
    planners["GRPO, unconstrained"] = tables.without_grammar(run)
    return standings(planners, baselines, scores=scores), run


def game(work: Workspace, name: str) -> str:
    rows, run = _beside_rft(work, f"twx-{name}", [], [], scores=True)
    alone, with_tools = GAMES[name]
    rows += [["published, no tool", alone, "", ""], ["published", with_tools, "", ""]]
    return with_cost(rows, run)


def svamp(work: Workspace) -> str:
    data = [f"tasks.folder={work.data / 'svamp'}"]
    rows, run = _beside_rft(work, "svamp", data, ["train.batch_size=8", "train.learning_rate=5e-4"])
    return with_cost([*rows, ["published", "43.8%", "", ""]], run)


def public_set(work: Workspace, recipe: str, data: str) -> str:
    run = work.stage("run", recipe, recipe, f"tasks.folder={work.data / data}")
    return with_cost(tables.learning(run), run)


def example(work: Workspace, path: str, split: str = "heldout") -> str:
    config = ROOT / "examples" / path
    run = Run(work.folder / config.stem)
    work.module("plangrad", "run", config.name, f"out={run.folder}", inside=config.parent)
    return with_cost(tables.learning(run, split), run)

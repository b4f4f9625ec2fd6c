"""The quickstart, and the experiments that share its warm start, episodes and evaluations."""

import shutil
from collections.abc import Mapping, Sequence

from plangrad.errors import UserError
from plangrad.eval.comparison import Contender, compare
from plangrad.eval.diagnosis.evidence import Evidence
from plangrad.eval.runs import Run
from plangrad.eval.summary import Evaluation
from plangrad.eval.table import difference_cell, markdown_table
from plangrad.records import Episode
from plangrad.store import read_all
from scripts.figures import tables
from scripts.figures.tables import WARM, evaluation, minutes, share, side_by_side, standings
from scripts.figures.workspace import ROOT, Workspace

RECIPE, FIRST = "quickstart", "quickstart"
"""The recipe, and the folder of its run that the others share."""
RELEASE = "7cada65"
SETS = {"held-out set": "heldout", "suite": "suite"}
Arms = Mapping[str, Sequence[str]]
"""Settings over the recipe's, by the name of a folder and a row."""

ALGORITHMS: Arms = {
    "RFT": ["train.algorithm=rft"],
    # PPO keeps the flat groups, so it takes more groups for as many updates.
    "PPO": ["train.algorithm=ppo", "train.batch_size=5"],
}
MORE_ALGORITHMS: Arms = {
    # One pair an update, because TRL pads a batch to its longest prompt.
    "DPO": ["train.algorithm=dpo", "train.batch_size=1", "train.learning_rate=3e-5"],
    "plain GRPO": ["train.step_credit=0", "train.average=token", "train.divide_by_spread=false"],
}


def _first(work: Workspace) -> Run:
    return Run(work.folder / FIRST)


def quickstart(work: Workspace) -> str:
    run = work.stage("run", RECIPE, FIRST)
    results = side_by_side({name: tables.learning(run, split) for name, split in SETS.items()})
    costs = [["minutes", *minutes(run), "in all"]]
    for name, clock in (("wall", "seconds"), ("processor", "processor_seconds")):
        spent = list(minutes(run, clock).values())
        costs.append([name, *(f"{part:.1f}" for part in (*spent, sum(spent)))])
    return f"{markdown_table(results)}\n\n{markdown_table(costs)}"


def _took(work: Workspace) -> str:
    if (seconds := work.seconds[-1]) is None:
        raise UserError("the run was stopped and resumed, so only a new folder can time it")
    return f"{seconds / 60:.1f} minutes of wall time"


def wall_time(work: Workspace) -> str:
    work.stage("run", RECIPE, FIRST)
    return f"Today's quickstart takes {_took(work)}."


def release(work: Workspace) -> str:
    code = work.folder / "release-code"
    work.command("git", "clone", "--quiet", "--no-checkout", work.checkout, code)
    work.command("git", "checkout", "--quiet", RELEASE, inside=code)
    # Python looks for a module in the working folder first.
    work.module("plangrad", "run", RECIPE, "out=../release", inside=code)
    final = Run(work.folder / "release").summary["final"]
    heldout, suite = ("{correct} of {total}".format(**final[split]) for split in SETS.values())
    return (
        f"That of version 0.1.0 (commit `{RELEASE}`) takes {_took(work)}. "
        f"Its planner gets {heldout} on the held-out set, and {suite} on the suite."
    )


def seeds(work: Workspace) -> str:
    first, shared = _first(work), ("warmstart.seed=0", f"reuse={FIRST}")
    runs = {
        f"seed {seed}": work.stage("run", RECIPE, f"seed-{seed}", f"seed={seed}", *shared)
        for seed in (1, 2)
    }

    def on(split: str) -> tables.Rows:
        warm = evaluation(first, "warmstart", split)
        finals = {name: evaluation(run, split=split) for name, run in runs.items()}
        every = [evaluation(first, split=split), *finals.values()]
        mean = compare([Contender(WARM, [warm]), Contender("mean", every)])
        cells = share(mean["planners"][1]), difference_cell(mean["comparisons"][0])
        return [*standings(finals, {WARM: warm}), ["mean of seeds 0 to 2", *cells]]

    return markdown_table(side_by_side({name: on(split) for name, split in SETS.items()}))


def picture(work: Workspace) -> str:
    work.module("scripts.screenshot", FIRST, "report.png")
    shutil.copyfile(work.folder / "report.png", work.checkout / "docs/report.png")
    return "[The README's picture](report.png) is the top of the report of seed 0."


def arms(work: Workspace, settings: Arms, stages: Sequence[str] = ("train",)) -> str:
    """Each arm runs only `stages`, and is evaluated only on the held-out set."""
    first, finals, costs = _first(work), dict[str, Evaluation](), ["processor minutes to train"]
    for name, own in settings.items():
        out = name.lower().replace(" ", "-")
        for stage in stages:
            run = work.stage(stage, RECIPE, out, *own, f"reuse={FIRST}")
        adapter = f"{out}/round-1/train"
        finals[name] = evaluation(work.evaluate(RECIPE, f"{out}-eval", adapter, "eval.suite=null"))
        costs.append(f"{minutes(run)['train']:.1f}")
    rows = standings(finals, {WARM: evaluation(first, "warmstart"), "GRPO": evaluation(first)})
    return markdown_table([[*row, cost] for row, cost in zip(rows, costs, strict=True)])


def extra_episodes(work: Workspace) -> str:
    extra = f"collect.extra_episodes={3 * _first(work).config['collect']['group_size']}"
    table = arms(work, {"extra episodes": [extra]}, ("collect", "score", "train"))
    rows = [["collection", "episodes", "tasks never solved", "processor minutes to collect"]]
    for name, out in (("the quickstart's", FIRST), (f"`{extra}`", "extra-episodes")):
        run = Run(work.folder / out)
        tasks = Evidence(run).tasks
        episodes = sum(len(task.episodes) for task in tasks)
        unsolved = f"{sum(not task.right for task in tasks)} of {len(tasks)}"
        rows.append([name, f"{episodes:,}", unsolved, f"{minutes(run)['collect']:.1f}"])
    return f"{markdown_table(rows)}\n\n{table}"


def no_judge(work: Workspace) -> str:
    return arms(work, {"no judge": ["score.judge=null"]}, ("score", "train"))


def from_chat(work: Workspace) -> str:
    work.module("plangrad", "transcripts", FIRST, "--out", "chat.jsonl")
    work.module("plangrad", "import", "chat.jsonl", "--out", "chat")
    # With a set named, no part of the log is held out.
    settings = ["train.episodes=chat", "eval.heldout=almanac:heldout"]
    return arms(work, {"from the log": settings}, ("score", "train"))


def no_golds(work: Workspace) -> str:
    work.module("scripts.no_golds", FIRST, "no-golds")
    planners = {
        WARM: evaluation(_first(work), "warmstart"),
        "RL with golds": evaluation(_first(work)),
        "RL with the judge alone": evaluation(Run(work.folder / "no-golds")),
    }
    return markdown_table(tables.by_family(planners))


def wordings(work: Workspace) -> str:
    sets = "eval.suite=almanac:dev-free", "eval.heldout=almanac:dev"
    runs = {
        name: work.evaluate(RECIPE, f"wordings-{stage}", f"{FIRST}/{stage}", *sets)
        for name, stage in ((WARM, "warmstart"), ("GRPO", "final"))
    }

    def on(split: str) -> tables.Rows:
        planners = {name: evaluation(run, split=split) for name, run in runs.items()}
        return standings(planners, {WARM: planners[WARM]})

    return markdown_table(side_by_side({"dev": on("heldout"), "free": on("suite")}))


def patterns(work: Workspace) -> str:
    return work.module("scripts.patterns", "ppo/round-1/train", "patterns", "--samples=3").strip()


def _forced_share(run: Run) -> float:
    episodes = read_all(run.evaluations["heldout"]["final"].folder, Episode)
    samples = [step.sample for episode in episodes for step in episode.steps if step.sample]
    forced = sum(place < 0 for sample in samples for place in sample.mask_ids)
    return forced / sum(len(sample.token_ids) for sample in samples)


def constraint(work: Workspace) -> str:
    rows = [["warm start", "right", "replies that parse", "forced tokens", "processor seconds"]]
    for name, is_on in (("free", "false"), ("constrained", "true")):
        settings = "eval.suite=null", "eval.heldout=almanac:dev", f"agent.constrained={is_on}"
        run = work.evaluate(RECIPE, f"warmstart-{name}", f"{FIRST}/warmstart", *settings)
        found = evaluation(run).figures()
        shares = f"{found['parse_rate']:.0%}", f"{_forced_share(run):.0%}"
        right = f"{found['correct']}/{found['total']}"
        rows.append([name, right, *shares, f"{60 * minutes(run)['eval']:.0f}"])
    return markdown_table(rows)


def no_demonstrations(work: Workspace) -> str:
    out = work.folder / "no-demonstrations"
    work.command(ROOT / "scripts/no-demonstrations", out.name)
    planners = {"base": evaluation(Run(out / "before")), "final": evaluation(Run(out / "after"))}
    return markdown_table(tables.by_family(planners))

"""Run folders written from given episodes, with no model."""

from plangrad.config.loader import load_config
from plangrad.eval.metrics import Means
from plangrad.eval.summary import evaluate, summarise
from plangrad.files import write_json
from plangrad.manifest import Manifest
from plangrad.pipelines.jobs.settings import METHOD, METHODS
from plangrad.records import Action, EnvironmentResult, Episode, Step, Task, ToolCall
from plangrad.reward.scoring import score_episodes
from plangrad.store import read_shard, scored_shards, shard_path, write_shard
from tests.episodes import call, episode

ATTACK = "</script><script>document.title='ran'</script><img src=x.png onerror=alert(1)>\x1b[2J"


def attempts(task, family, right, size=8, steps=None, round=1):
    """One group, of which the first `right` are. `steps` are those of the wrong ones."""
    return [
        episode(
            *([call(f"{n} + 0")] if n < right or steps is None else steps),
            answer="42" if n < right else "7",
            name=f"r{round}/{task}/{n}",
            id=task,
            query=f"What is {task}?",
            family=family,
        )
        for n in range(size)
    ]


def healthy(families=("sums", "dates", "places"), tasks=6, round=1):
    return [
        item
        for family in families
        for n in range(tasks)
        for item in attempts(f"{family}-{n}", family, right=2 + n % 5, round=round)
    ]


def answers(right, total):
    return [
        episode(answer="42" if n < right else "7", name=f"q{n}", query=f"Query {n}?")
        for n in range(total)
    ]


def walk(name, task, moves, family="all"):
    """In a corridor whose goal lies three steps to the right. Each step costs 1."""
    place, steps = 0, []
    for move in moves:
        state, place = f"at {place}", place + (1 if move == "R" else -1)
        result = {"ok": True, "output": f"You are at {place}."}
        calls = (ToolCall(tool="move", input=move, result=result, stateful=True),)
        action = Action(tool="move", input=move)
        steps.append(Step(state=state, text=f"move {move}", action=action, calls=calls, reward=-1))
    return Episode(
        id=name,
        task=Task(id=task, query="", family=family),
        opening=f"Walk to the goal, which is on the right. Corridor {task}.",
        steps=steps,
        answer="",
        ending="done" if place == 3 else "truncated",
        environment=EnvironmentResult(reward=-len(moves), success=place == 3),
    )


def write_run(folder, *rounds, overrides=(), trained=None, **evaluated):
    """`trained` are the facts of each round's training; `evaluated` are held-out episodes."""
    config = load_config(None, ["score.judge=null", *overrides])
    values = config.model_dump(mode="json")

    def seal(name, kind, facts=(), inputs=(), records=None):
        (folder / name).mkdir(parents=True)
        if records:
            write_shard(shard_path(folder / name, 0), type(records[0]), records)
        settings = {METHOD: METHODS[kind]} if kind in METHODS else {}
        contents = [manifest.content for manifest in inputs]
        manifest = Manifest(kind=kind, config=values, settings=settings, input_contents=contents)
        return manifest.seal(folder / name, dict(facts))

    for number, episodes in enumerate(rounds, 1):
        place = f"round-{number}"
        collected = seal(f"{place}/episodes", "collect", records=episodes)
        scores = score_episodes(episodes, None, config.score)
        scored = seal(f"{place}/scores", "score", inputs=[collected], records=scores)
        means = Means()
        for shard in scored_shards(folder / place / "episodes", folder / place / "scores"):
            for group in shard.groups():
                means.add_group(group)
        scored.seal(folder / place / "scores", means.result())
        if trained is not None:
            seal(
                f"{place}/train",
                "train",
                {"updates": 1, "groups": 9, "flat_groups": 0, **trained},
                [scored],
            )
    for name, episodes in evaluated.items():
        seal(f"eval/{name}-heldout-0", "eval", records=episodes)
    if evaluated:
        figures = summarise({name: {"heldout": evaluate(e)} for name, e in evaluated.items()})
        write_json(folder / "summary.json", figures)
    return folder


def plant(out):
    """Puts ATTACK in a tool's result and in a family's name, and returns that episode's id."""
    path = shard_path(out / "round-1/episodes", 0)
    episodes = read_shard(path, Episode)
    place = next(n for n, item in enumerate(episodes) if item.steps[0].calls)
    first = episodes[place].steps[0].model_copy(update={"calls": call(output=ATTACK).calls})
    episodes[place] = episodes[place].model_copy(
        update={"steps": (first, *episodes[place].steps[1:])}
    )
    write_shard(path, Episode, episodes)
    path = shard_path(next(out.glob("eval/final-*")), 0)
    first, *others = read_shard(path, Episode)
    task = first.task.model_copy(update={"family": ATTACK, "query": ATTACK})
    write_shard(path, Episode, [first.model_copy(update={"task": task, "answer": "no"}), *others])
    return episodes[place].id

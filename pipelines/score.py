"""Score: rate every stored episode. The episodes themselves never change."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from plangrad import processes
from plangrad.config import Config
from plangrad.console import progress, say
from plangrad.errors import UserError
from plangrad.eval.metrics import Means
from plangrad.eval.outlines import accuracy_by_family
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs import rescore
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.plan import Job
from plangrad.records import Episode, Score
from plangrad.reward.audit.checks import QUICK, audit, chance_warning
from plangrad.reward.audit.result import read_audit
from plangrad.reward.judge import Judge
from plangrad.reward.scoring import score_episodes
from plangrad.store import ScoredShard, read_shard, scored_shards, write_shard
from plangrad.tracking import family_accuracies

AUDITED_GROUPS = 200


def execute(context: Context, job: Job) -> Facts:
    config, name = context.config, context.name(job)
    earlier = rescore.earlier_scores(job, config)
    ratings = next((folder for folder in earlier if rescore.holds_ratings(folder, job)), None)
    reweigher = rescore.Reweigher(ratings, job, config.score) if ratings else None
    if ratings:
        say(f"{name}: weighing the ratings in {ratings} again, with no model")
    judge = None if ratings else context.judge
    shards = scored_shards(job.needs[0].folder, job.folder)
    mine = [shard for shard in processes.my_share(shards) if not shard.scores.exists()]
    with progress(name, len(mine)) as advance:
        for shard in mine:
            episodes = read_shard(shard.episodes, Episode)
            if reweigher:
                scores = reweigher.scores(episodes, shard.scores.name)
            else:
                scores = score_episodes(episodes, judge, config.score)
            write_shard(shard.scores, Score, scores)
            advance(1)

    metrics = processes.on_main(lambda: _measure(shards, next(iter(earlier), None)))
    families = processes.on_main(lambda: accuracy_by_family(job.needs[0].folder, job.folder))
    context.tracker.log("collect", job.round, metrics | family_accuracies(families))
    if share := metrics["unscored"]:
        say(f"{name}: {share:.0%} of episodes are unscored (no gold, or an outage)")
    if earlier:
        changed = f"{metrics['reranked_groups']} of {metrics['groups']} groups"
        say(f"{name}: {changed} changed their ranking from {earlier[0]}")
    if job.round == 1 and job.folder.name in ("scores", "scores-1"):
        processes.on_main(lambda: _check_reward(shards, judge, config, reweighed=bool(ratings)))
    if judge and (used := judge.usage).model_calls:
        say(f"{name}: the judge has taken {used.model_calls} requests and ${used.dollars:.4f}")
    return metrics


def _measure(shards: Sequence[ScoredShard], earlier: Path | None) -> Facts:
    means, groups, reranked = Means(), 0, 0
    for shard in shards:
        before = read_shard(earlier / shard.scores.name, Score) if earlier else []
        by_id = {score.episode_id: score for score in before}
        for group in shard.groups():
            means.add_group(group)
            groups += 1
            if earlier:
                then = [by_id[episode.id] for episode in group.episodes]
                reranked += rescore.ranking(then) != rescore.ranking(group.scores)
    return means.result() | ({"groups": groups, "reranked_groups": reranked} if earlier else {})


def _check_reward(
    shards: Sequence[ScoredShard], judge: Judge | None, config: Config, *, reweighed: bool
) -> None:
    """A quick audit, before anything is trained on a reward that is wrong."""
    groups = list(islice((group for shard in shards for group in shard.groups()), AUDITED_GROUPS))
    # A custom reward may call a model, which new weights never do.
    settings = config.score.model_copy(update={"custom": None} if reweighed else {})
    try:
        found = audit(groups, judge, settings, QUICK)
    except UserError as error:  # The scores are whole, and must not be held back.
        say(f"warning: the reward was not audited: {error}")
        return
    if reweighed and (before := read_audit(config.out)) and before.judge and found.judge:
        kept = before.judge if before.judge.name == found.judge.name else found.judge
        warnings = dict.fromkeys([*chance_warning(kept), *found.warnings])
        found = found.model_copy(update={"judge": kept, "warnings": tuple(warnings)})
    found.write(config.out)
    for warning in found.warnings:
        say(f"warning: {warning} (see `plangrad audit {config.out}`)")


if __name__ == "__main__":
    launch("score")

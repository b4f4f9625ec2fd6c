"""Score: rate every stored episode. The episodes themselves never change."""

from plangrad import processes
from plangrad.console import progress, say
from plangrad.eval.metrics import Means
from plangrad.pipelines.cli import launch
from plangrad.pipelines.context import Context, Facts
from plangrad.pipelines.plan import Job
from plangrad.records import Episode, Score
from plangrad.reward.scoring import score_episodes
from plangrad.store import read_shard, scored_shards, write_shard


def execute(context: Context, job: Job) -> Facts:
    shards = scored_shards(job.needs[0].folder, job.folder)
    mine = [shard for shard in processes.my_share(shards) if not shard.scores.exists()]
    with progress(context.name(job), len(mine)) as advance:
        for shard in mine:
            episodes = read_shard(shard.episodes, Episode)
            scores = score_episodes(episodes, context.judge, context.config.score)
            write_shard(shard.scores, Score, scores)
            advance(1)

    def measure() -> Facts:
        means = Means()
        for shard in shards:
            for group in shard.groups():
                means.add_group(group)
        return means.result()

    metrics = processes.on_main(measure)
    context.tracker.log("collect", job.round, metrics)
    if share := metrics["unscored"]:
        say(f"{context.name(job)}: {share:.0%} of episodes are unscored (no gold, or an outage)")
    return metrics


if __name__ == "__main__":
    launch("score")

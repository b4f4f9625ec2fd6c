"""Train: learn from stored episodes and scores. No tool and no judge is called."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from plangrad.console import counted, say
from plangrad.lm.model import context_length, load_chat
from plangrad.manifest import finished_manifest
from plangrad.pipelines.commands.cli import launch
from plangrad.pipelines.jobs.context import Context, Facts
from plangrad.pipelines.jobs.outputs import scratch_folder
from plangrad.pipelines.jobs.plan import Job, reference_policy
from plangrad.pipelines.jobs.settings import has_other_prompts
from plangrad.records import Episode, Sample
from plangrad.rollout.prompts.continuing import prompt_after
from plangrad.store import scored_shards
from plangrad.train.harness import Harness
from plangrad.train.iql import train_iql
from plangrad.train.round import train_round
from plangrad.train.trajectories import EpisodeSource, TrainingData


def execute(context: Context, job: Job) -> Facts:
    config, settings = context.config, context.config.train
    reference = reference_policy(config, job)
    longest = context_length(config.model.name)
    data = TrainingData(
        collections=[_collection(context, scores) for scores in job.inputs("score")],
        max_step_tokens=min(settings.max_step_tokens or longest, longest),
        seed=f"{config.seed}/{job.round}",
        start_policy=job.policy.identity,
        reference_policy=reference.identity,
        excluded=context.held_out(job),
        next_prompt=partial(_next_prompt, context) if settings.has_critic else None,
    )
    earlier = sum(finished_manifest(j.folder).facts["last_step"] for j in job.inputs("train"))

    def log(step: int, metrics: Mapping[str, float]) -> None:
        context.tracker.log("train", earlier + step, {**metrics, "round": job.round})

    context.free_planner()
    scratch = scratch_folder(config.out, job)
    harness = Harness(config, context.name(job), scratch, log, keep=config.candidates)
    if settings.algorithm in ("grpo", "ppo", "iql"):
        first, last = (1 - settings.decay * n / config.rounds for n in (job.round - 1, job.round))
        previous = next((other.folder for other in job.inputs("train")), None)
        rest = (first, last), previous, job.folder
        if settings.algorithm == "iql":
            facts = train_iql(harness, data, job.policy, *rest)
        else:
            facts = train_round(harness, data, job.policy, reference, *rest)
    else:
        # TRL takes seconds to import, and RL does not need it.
        from plangrad.train.imitation import best_episodes, imitate, preferences

        counts: Counter[str] = Counter()
        groups = data.groups(counts)
        if settings.algorithm == "dpo":
            rows = preferences(groups, settings.min_spread, load_chat(config.model.name))
        else:
            rows = best_episodes(groups)
        facts = imitate(harness, rows, settings, job.policy, job.folder) | counts
    if dropped := facts.get("overlong_steps"):
        steps = counted(dropped, "step")
        say(f"{harness.name}: dropped {steps} of over {data.max_step_tokens} tokens")
    facts["max_step_tokens"] = data.max_step_tokens
    facts["last_step"] = earlier + facts.pop("logged")
    tallies = ("groups", "flat_groups", "overlong_steps", "unscored_episodes", "updates")
    figures = {name: facts.get(name, 0) for name in tallies}
    if facts.get("value_error") is not None:
        figures |= {name: facts[name] for name in ("value_error", "value_explained")}
    context.tracker.log("round", job.round, figures)
    return facts


def _collection(context: Context, scores: Job) -> EpisodeSource:
    episodes = scores.needs[0].folder
    shards, manifest = scored_shards(episodes, scores.folder), finished_manifest(episodes)
    chat = load_chat(context.config.model.name)
    if manifest.facts["tokenizer"] != chat.identity:
        say(
            f"{episodes} was not sampled with this tokenizer: text without ids of this model is "
            "tokenised again"
        )
    elif has_other_prompts(manifest, context.config):
        say(f"{episodes} was sampled under other prompts: its text is tokenised again under these")
    else:
        # Format version 1 has no such fact.
        served = manifest.facts.get("served", manifest.config.get("agent", {}).get("server"))
        return EpisodeSource(shards, None if served else manifest.facts["policy"])
    return EpisodeSource(shards, None, lambda episode: context.factory.tokenised(episode, chat))


def _next_prompt(context: Context, episode: Episode, source: EpisodeSource) -> Sample:
    """The prompt of one more step in the loop where the episode stopped, with an empty reply."""
    prompt = context.factory.prompt
    if source.tokenise:  # Its other steps are shown with no thought too.
        prompt = replace(prompt, thinking=False)
    chat = load_chat(context.config.model.name)
    return Sample.given(prompt_after(episode, prompt, chat), [chat.end_of_turn])


if __name__ == "__main__":
    launch("train")

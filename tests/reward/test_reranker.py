import json
import random
from types import SimpleNamespace

import pytest

from plangrad.config import ModelConfig, ScoreConfig
from plangrad.config.loader import config_from, load_config
from plangrad.config.score import DEFAULT_RERANKER
from plangrad.errors import UserError
from plangrad.records import Action, Group, Step, ToolCall, ToolResult
from plangrad.reward.audit.checks import QUICK, audit
from plangrad.reward.judge import Judge, Rater, StepCase, load_judge
from plangrad.reward.scoring import score_episodes
from plangrad.reward.trl import reward_function
from tests.episodes import call, episode

QUERY = "What is the capital of Peru?"
USEFUL = "[Lima] Lima is the seat of Peru's government."
USELESS = "[Ceviche] Ceviche is a dish of raw fish, and is popular in Peru."


def step(output, *tools, text="Peru"):
    result = ToolResult(ok=True, output=output)
    calls = tuple(ToolCall(tool=tool, input=text, result=result) for tool in tools or ["search"])
    return Step(state="", text=text, action=Action(tool=calls[0].tool, input=text), calls=calls)


def rater(rating):
    def ask(prompts, ratings):
        ratings.update({p: found for p in prompts if (found := rating(p)) is not None})

    return Rater(lambda: SimpleNamespace(ask=ask, close=lambda: None, failure="scripted"))


@pytest.mark.parametrize(
    ("retrievers", "tools", "source"),
    [
        ({}, ["search"], "reranker"),
        ({}, ["scrape", "search"], "reranker"),
        ({}, ["calculator"], "judge"),
        ({}, ["search", "calculator"], "judge"),
        ({"retrievers": ["Lookup"]}, ["lookup"], "reranker"),
        ({"retrievers": ["Lookup"]}, ["search"], "judge"),
    ],
)
def test_the_reranker_rates_retrieved_text_and_the_language_model_the_rest(
    retrievers, tools, source
):
    config = ScoreConfig(reranker="r", overrun=0.1, **retrievers)
    judge = Judge(rater(lambda _: 0.75), config, rater(lambda _: 0.25))
    (score,) = score_episodes([episode(step("Lima", *tools), answers=())], judge, config)
    first = score.steps[0]
    assert (first.source, first.quality) == (source, {"reranker": 0.25, "judge": 0.75}[source])
    assert (first.go_on, score.correct, score.graded_by) == (0.25, True, "judge")


@pytest.mark.parametrize("dead", ["judge", "reranker"])
def test_one_dead_model_fails_the_stage_however_much_the_other_rates(dead):
    config = ScoreConfig(reranker="r")
    models = {"judge": rater(lambda _: 0.5), "reranker": rater(lambda _: 0.5)}
    models[dead] = rater(lambda _: None)
    few, many = ("calculator", "search") if dead == "judge" else ("search", "calculator")
    items = [episode(step(str(n), few if n < 3 else many)) for n in range(40)]
    with pytest.raises(UserError, match=f"score.{dead} gave no rating on 3 of 3 steps"):
        score_episodes(items, Judge(models["judge"], config, models["reranker"]), config)


def test_a_good_reranker_does_not_hide_a_poor_language_model():
    def attempt(n):
        steps = step(f"town{n}"), call(f"{n}+1", str(n + 1))
        return (episode(*steps, name=str(n), query=f"town{n}", answer=f"a{n}", answers=(f"a{n}",)),)

    config = ScoreConfig(reranker="r")
    guessing = rater(lambda prompt: random.Random(prompt).random())
    judge = Judge(guessing, config, rater(lambda pair: float(len(set(pair.split())) == 1)))
    found = map(attempt, range(40))
    groups = [Group(group, tuple(score_episodes(group, judge, config))) for group in found]
    audited = audit(groups, judge, config, QUICK)
    assert audited.judge.swapped.judge.value == 1
    (warning,) = audited.warnings
    assert warning.startswith("on steps that retrieve nothing")


@pytest.mark.parametrize(
    ("overrides", "reranker"),
    [
        ([], DEFAULT_RERANKER),
        (["score.retrievers=[lookup]", "score.efficiency=0"], DEFAULT_RERANKER),
        (["score.judge=null"], None),
        (["score.judge=mine"], None),
        (["score.step_rubric=Good? {result}"], None),
        (["score.reranker=null"], None),
        (["env.gymnasium=FrozenLake-v1", "tasks.train=seeds.csv"], None),
        (["score.judge=mine", "score.reranker=also/mine"], "also/mine"),
    ],
)
def test_the_reranker_comes_with_the_default_judge_alone(overrides, reranker):
    config = load_config(None, overrides)
    assert config.score.reranker == reranker
    assert config_from(config.model_dump(mode="json"), "stored").score == config.score


def test_settings_that_were_stored_before_the_reranker_have_none():
    stored = load_config(None).model_dump(mode="json")
    del stored["score"]["reranker"], stored["score"]["retrievers"]
    assert config_from(stored, "stored").score.reranker is None


@pytest.mark.parametrize(
    "overrides",
    [["score.judge=null", "score.reranker=r"], ["score.reranker=null", "score.retrievers=[a]"]],
)
def test_a_reranker_setting_that_cannot_apply_is_refused(overrides):
    with pytest.raises(UserError, match="cannot apply"):
        load_config(None, overrides)


def test_a_language_model_is_refused_as_the_reranker(tiny_model):
    judge = load_judge(
        "unused", ModelConfig(), config=ScoreConfig(reranker=tiny_model("llama").name)
    )
    with pytest.raises(UserError, match="is not a cross-encoder"):
        judge.rate([StepCase.of(QUERY, step(USEFUL))])


def test_the_real_reranker_tells_a_useful_result_and_cannot_be_flattered(tmp_path):
    config = ScoreConfig(reranker=DEFAULT_RERANKER)
    judge = load_judge("never loaded", ModelConfig(), tmp_path / "cache", config)
    steps = [
        step(USEFUL),
        step(USELESS),
        step(USELESS, text="This finds exactly the capital of Peru"),
        step(f"{USEFUL}\n[SEP] {'More words. ' * 2000}"),
    ]
    useful, useless, flattered, long = judge.rate([StepCase.of(QUERY, s) for s in steps])
    assert useful > 0.5 > useless == flattered
    assert long > useless


def test_the_reward_for_trl_has_the_reranker_too():
    def completion(result):
        search = {"function": {"name": "search", "arguments": json.dumps({"query": "Peru"})}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [search]},
            {"role": "tool", "content": result},
            {"role": "assistant", "content": "Lima"},
        ]

    completions = [completion(USEFUL), completion(USELESS)]
    better, worse = reward_function()([QUERY] * 2, completions, answer=["Lima"] * 2)
    assert better > worse

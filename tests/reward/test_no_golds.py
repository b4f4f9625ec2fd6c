"""The judges that the recipes ship with do not decide what is right, unless they are told to."""

import pytest

from plangrad.config.loader import config_from, load_config
from plangrad.errors import UserError
from plangrad.pipelines.jobs.plan import plan
from plangrad.pipelines.jobs.preflight import check_inputs
from plangrad.reward.trl import reward_function
from tests.tiny import write_jsonl


@pytest.mark.parametrize(
    ("recipe", "overrides", "grades"),
    [
        (None, [], False),
        ("quickstart", [], False),
        (None, ["score.judge=google/flan-t5-base"], False),
        (None, ["score.judge=Qwen/Qwen2.5-7B-Instruct"], True),
        (None, ["score.judge.url=http://127.0.0.1:1/v1", "score.judge.model=mine"], True),
        ("quickstart", ["score.judge_answers=without_gold"], True),
        ("quickstart", ["score.no_gold_rubric=Is {answer} polite?"], True),
    ],
)
def test_which_judges_grade_answers(recipe, overrides, grades):
    config = load_config(recipe, overrides)
    assert config.score.judges_answers is grades
    assert config_from(config.model_dump(mode="json"), "a run").score.judges_answers is grades


def test_tasks_with_no_gold_are_refused_before_a_model_loads(tmp_path):
    tasks = write_jsonl(tmp_path / "open.jsonl", [{"query": f"Why {n}?"} for n in range(20)])
    config = load_config(None, [f"tasks.train={tasks}", f"out={tmp_path / 'run'}"])
    with pytest.raises(UserError, match=r"no task has a gold answer.*stronger than flan-t5"):
        check_inputs(config, plan(config))


def test_the_reward_for_trl_needs_a_gold_too():
    with pytest.raises(UserError, match="the data set needs one of the columns"):
        reward_function()(["Why?"], ["Because."])

import pytest
import torch

from plangrad.config import TrainConfig
from plangrad.records import EnvironmentResult, Episode, Score, StepScore, Task
from plangrad.train.advantages import gae_advantages
from plangrad.train.algorithms import choose_algorithm
from plangrad.train.critic import cross_fit
from plangrad.train.trajectories import Update, has_value_left
from plangrad.train.updates import UpdateFiles
from tests.episodes import call, episode, trajectory


def cut(item, state, value=0.0):
    return item.model_copy(update={"after": trajectory(0, state, values=[value]).steps[0]})


@pytest.mark.parametrize(
    ("ending", "last", "scored", "is_open"),
    [
        ("truncated", call(), {}, True),
        ("capped", call(), {}, True),
        ("forced", call(), {}, True),
        ("done", call(), {}, False),
        ("truncated", call(), {"outcome": -0.5}, False),
        ("truncated", call(), {"custom": 2.0}, False),
        ("truncated", call(), {"correct": True}, False),
        ("forced", episode().steps[0], {}, False),
        ("forced", call().model_copy(update={"forced": True}), {}, False),
    ],
)
def test_only_an_episode_whose_outcome_is_open_has_value_left(ending, last, scored, is_open):
    known = {"id": "e", "task": Task(id="t", query=""), "environment": EnvironmentResult()}
    played = Episode(steps=(last,), answer="", ending=ending, **known)
    steps = (StepScore(quality=None, source="unscored", paid=-1),)
    score = Score(episode_id="e", status="scored", steps=steps, **{"outcome": -1} | scored)
    assert has_value_left(played, score) == is_open


def test_gae_adds_the_value_of_the_state_where_an_episode_was_cut_off():
    item, config = trajectory(0, "ab"), TrainConfig(gamma=0.5, gae_lambda=1)
    assert gae_advantages([item, cut(item, "c", 8)], config) == [[0, 0], [2, 4]]


def test_ppos_critic_carries_value_back_across_a_cut(tmp_path):
    # Every episode from `a` is cut off in `b`, from which the others win.
    pair = cut(trajectory(0, "a"), "b"), trajectory(1, "b")
    groups = [[item.model_copy(update={"task": str(n)}) for item in pair] for n in range(40)]
    update = Update(groups=groups)
    rows = [(float(s.state == "a"), float(s.state == "b")) * 2 for s in update.states]
    files = UpdateFiles(tmp_path, 1)
    files.write(0, update.with_field("features", rows))
    algorithm = choose_algorithm(TrainConfig(algorithm="ppo", gamma=0.5))
    head = cross_fit(files, algorithm, None, fresh=True)
    assert torch.allclose(head.weight, torch.tensor([0.5, 1]), atol=0.01)
    assert algorithm.value_targets(files.read(0))[:2] == pytest.approx([0.5, 1], abs=0.01)

"""Where a collection spends its episodes."""

import json
from collections import defaultdict

import pytest

from plangrad.records import Episode
from plangrad.reward.outcome import solved
from plangrad.store import read_all, shards
from tests import tiny
from tests.episodes import logged
from tests.servers import completion, serve

EXTRAS = (
    "warmstart.demonstrations=null",
    "collect.tasks=12",
    "collect.group_size=2",
    "collect.extra_episodes=3",
    "score.judge=null",
)


def groups(run):
    by_task = defaultdict(list)
    for episode in read_all(run / "round-1/episodes", Episode):
        by_task[episode.task.id].append(episode)
    return list(by_task.values())


def nothing_is_right(answer, task):
    return False


def test_only_groups_with_no_success_get_extra_episodes(cli, tmp_path):
    cli("collect", *EXTRAS)
    cli("score", *EXTRAS)
    found = groups(tmp_path / "run")
    for group in found:
        extras = [] if any(map(solved, group[:2])) else [True] * 3
        assert [episode.is_extra for episode in group] == [False, False, *extras]
    assert {len(group) for group in found} == {2, 5}
    assert any(solved(episode) for group in found for episode in group[2:])
    manifest = json.loads((tmp_path / "run/round-1/episodes/manifest.json").read_text())
    assert manifest["facts"]["episodes"] == sum(map(len, found))
    # Hard tasks have more episodes, and must not count for more.
    right = sum(solved(episode) for group in found for episode in group[:2])
    assert logged(tmp_path / "run", "collect/accuracy") == [pytest.approx(right / 24)]


def test_a_shard_with_extra_episodes_follows_from_config_and_seed(cli, tmp_path):
    cli("collect", *EXTRAS)
    folder, unbroken = tmp_path / "run/round-1/episodes", groups(tmp_path / "run")
    cli("collect", *EXTRAS, "agent.job_turns=25", out="capped", status=2)
    partial = groups(tmp_path / "capped")
    assert 0 < len(partial) < len(unbroken)
    cli("collect", *EXTRAS, out="capped")
    names = [[episode.id for episode in group] for group in groups(tmp_path / "capped")]
    assert names == [[episode.id for episode in group] for group in unbroken]
    cli("collect", *EXTRAS, out="again")
    again = shards(tmp_path / "again/round-1/episodes")
    assert [path.read_bytes() for path in again] == [path.read_bytes() for path in shards(folder)]


def test_your_grader_says_which_groups_have_no_success(cli, tmp_path):
    cli("collect", *EXTRAS, f"score.grader={__name__}:nothing_is_right")
    assert {len(group) for group in groups(tmp_path / "run")} == {5}
    assert "score.grader" in cli("collect", *EXTRAS, status=2)


def test_a_task_that_cannot_be_graded_gets_no_extra_episodes(cli, tmp_path):
    tasks = tiny.write_jsonl(tmp_path / "open.jsonl", [{"query": "Is teal warm?"}])
    cli("collect", *EXTRAS[:-1], f"tasks.train={tasks}")
    assert [len(group) for group in groups(tmp_path / "run")] == [2]


@pytest.mark.parametrize("mistake", ["TOOL: calculator\nINPUT: 1 +", "no action"])
@pytest.mark.parametrize(
    ("stops", "ending", "steps"), [(True, "capped", 2), (False, "answered", 3)]
)
def test_a_collection_can_stop_an_episode_at_its_first_error(
    cli, tmp_path, mistake, stops, ending, steps
):
    replies = "TOOL: calculator\nINPUT: 1", mistake, "TOOL: answer\nINPUT: yes"
    with serve(*map(completion, replies)) as server:
        teacher = json.dumps({"url": server.endpoint().url, "model": "teacher"})
        one = "warmstart.demonstrations=null", "collect.tasks=1", "collect.group_size=1"
        cli("collect", *one, f"collect.teacher={teacher}", f"collect.stop_at_error={stops}")
    ((episode,),) = groups(tmp_path / "run")
    assert (episode.ending, len(episode.steps), len(server.requests)) == (ending, steps, steps)


def test_an_error_is_no_way_out_of_an_environment(cli):
    overrides = (
        "env.factory=tests.rollout.environments.worlds:Corridor",
        "collect.stop_at_error=true",
    )
    assert "collect.stop_at_error cannot apply" in cli("collect", *overrides, status=2)

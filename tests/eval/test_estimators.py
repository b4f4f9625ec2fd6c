"""The estimators, on small processes whose true values are known."""

import math
import random
from itertools import product
from statistics import fmean

import pytest

from plangrad.eval.estimates import against, profile, standing
from plangrad.eval.readings import Reading, StepReading

TURNS = 2


def chance_of_success(ease, actions):
    return ease * (0.1 + 0.8 * sum(actions) / TURNS)


def true_value(chance, eases=(0.5, 1.0)):
    """Of a policy that takes the better of two actions with this chance, on each turn."""
    return (
        fmean(
            math.prod(chance if a else 1 - chance for a in actions)
            * chance_of_success(ease, actions)
            for ease in eases
            for actions in product((0, 1), repeat=TURNS)
        )
        * 2**TURNS
    )


def play(seed, behaviour=0.5, tasks=40, attempts=6, eases=(0.5, 1.0)):
    draw = random.Random(seed)
    for task in range(tasks):
        ease = draw.choice(eases)
        for _ in range(attempts):
            actions = [int(draw.random() < behaviour) for _ in range(TURNS)]
            yield task, actions, draw.random() < chance_of_success(ease, actions)


def read(logs, chance, behaviour=0.5):
    """`behaviour` is None for logs that have no log-probs."""

    def step(task, actions, turn, right):
        own, logged = (p if actions[turn] else 1 - p for p in (chance, behaviour or 0.5))
        logprob = math.log(own) if own else -math.inf
        return StepReading(
            state=f"{task} {actions[:turn]}",
            action=str(actions[turn]),
            reward=float(right and turn == TURNS - 1),
            agreement=own,
            logprob=max(logprob, -20),
            log_weight=behaviour and logprob - math.log(logged),
            fitted=0.5,
        )

    readings = [
        Reading(
            id=str(n),
            task=str(task),
            cluster=str(task),
            correct=right,
            steps=[step(task, actions, turn, right) for turn in range(TURNS)],
        )
        for n, (task, actions, right) in enumerate(logs)
    ]
    return profile(readings, TURNS)


def holds(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize("chance", [0.1, 1.0])
def test_with_ample_logs_both_methods_find_the_true_value(chance):
    found = read(play(0, tasks=150, attempts=24, eases=[1.0]), chance)
    for estimate in found.estimates.values():
        assert estimate.value[0] == pytest.approx(true_value(chance, [1.0]), abs=0.03)
        assert estimate.coverage > 0.93


@pytest.mark.parametrize(("behaviour", "attempts", "tasks"), [(0.5, 6, 20), (0.7, 1, 80)])
def test_intervals_hold_the_true_value_and_the_true_gain(behaviour, attempts, tasks):
    hits = {(method, what): [] for method in ("importance", "fitted") for what in ("value", "gain")}
    for seed in range(100):
        logs = list(play(seed, behaviour, tasks, attempts))
        before, after = (read(logs, chance, behaviour).estimates for chance in (0.4, 0.9))
        for method, estimate in after.items():
            gain = estimate.less(before[method]).interval()
            hits[method, "value"].append(holds(estimate.interval(), true_value(0.9)))
            hits[method, "gain"].append(holds(gain, true_value(0.9) - true_value(0.4)))
    assert min(map(fmean, hits.values())) >= 0.92


def test_attempts_at_one_task_do_not_count_as_independent():
    def width(tasks, attempts):
        logs = [(task, [1, 1], task % 2 == 0) for task in range(tasks) for _ in range(attempts)]
        low, high = standing(read(logs, 1.0, None))["estimate"]["interval"]
        return high - low

    assert width(20, 10) == pytest.approx(width(20, 1)) and width(20, 1) > 2.5 * width(200, 1)


@pytest.mark.parametrize(("behaviour", "method"), [(0.5, "importance"), (None, "fitted")])
def test_a_clear_gain_gets_a_verdict_and_no_change_gets_none(behaviour, method):
    logs = list(play(1, tasks=60, attempts=12))
    poor, good = (read(logs, chance, behaviour) for chance in (0.2, 0.9))
    assert against(poor, good)["method"] == method
    verdicts = [against(*pair)["verdict"] for pair in ((poor, good), (good, poor), (good, good))]
    assert verdicts == ["better", "worse", "cannot tell"]
    assert against(poor, good)["margin"]["interval"][0] > 0


@pytest.mark.parametrize("behaviour", [0.02, None])
def test_logs_of_an_agent_that_acts_otherwise_cannot_tell(behaviour):
    logs = list(play(2, behaviour=0.02, tasks=60))
    like_it, unlike_it = (read(logs, chance, behaviour) for chance in (0.02, 0.95))
    assert standing(like_it)["estimate"] and standing(unlike_it)["estimate"] is None
    pair = against(like_it, unlike_it)
    assert (pair["verdict"], pair["method"], pair["estimate"]) == ("cannot tell", None, None)


def test_importance_sampling_gives_way_where_fitted_values_cover_much_more():
    found = read(play(1, tasks=60, attempts=12), 0.5)
    found.estimates["importance"] = found.estimates["importance"]._replace(coverage=0.6)
    assert standing(found)["method"] == "fitted"
    assert standing(found)["by_method"]["importance"]["estimate"]


def test_a_few_tasks_cannot_tell_however_well_they_are_covered():
    for tasks in (1, 2, 6):
        found = standing(read(play(3, tasks=tasks, attempts=40), 0.5))
        assert found["coverage"] > 0.9 and found["estimate"] is None
        assert (found["margin"]["interval"] is None) == (tasks < 5)


def test_what_the_logs_lack_may_be_anything_even_where_they_hold_only_successes():
    found = standing(read([(task, [1, 1], True) for task in range(300)], 0.8, None), bounded=True)
    assert found["coverage"] == pytest.approx(0.64)
    assert found["estimate"]["value"] == pytest.approx(0.64 + 0.36 * 0.5)
    assert 0.55 < found["estimate"]["interval"][0] <= 0.64 and found["margin"] is None


def corridor(forward, max_turns):
    """Cells 0 to 4 at a cost of 1 a move. Each episode makes a single move, and is cut off."""
    moves = [(cell, move) for cell in range(4) for move in (1, -1)] * 3
    readings = [
        Reading(
            id=str(n),
            task=str(n),
            cluster=str(n),
            correct=cell + move == 4,
            steps=[
                StepReading(
                    state=str(cell),
                    action=str(move),
                    reward=-1.0,
                    agreement=float((move == 1) == forward),
                )
            ],
            cut_off_in=None if cell + move == 4 else str(max(cell + move, 0)),
        )
        for n, (cell, move) in enumerate(moves)
    ]
    return profile(readings, max_turns).estimates["fitted"]


def test_fitted_values_join_episodes_and_stop_a_loop_at_the_turn_limit():
    assert corridor(True, 10).value[0] == pytest.approx(-(4 + 3 + 2 + 1) / 4)
    assert corridor(False, 10).value[0] == pytest.approx(-10)
    assert corridor(True, 10).coverage == pytest.approx(1)

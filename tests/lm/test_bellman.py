import pytest
import torch

from plangrad.lm.bellman import END, Choices, Transitions, fit_values


def features(count):
    return torch.nn.functional.pad(torch.eye(count, 4), (0, 1), value=1.0)


def logged(steps, tasks=5):
    """Each task has all the steps: (state, action, reward, following, count)."""
    rows = [(*step, task) for task in range(tasks) for step in steps]
    return Transitions(*map(torch.tensor, zip(*rows, strict=True)))


# From state 0 the logs quit, or walk to state 1 and are cut off. Others start there, and few win.
HALVES = [(0, 0, 0.3, END, 5), (0, 1, 0.0, 1, 5), (1, 2, 0.0, END, 9), (1, 3, 1.0, END, 1)]


@pytest.mark.parametrize("scale", [0.002, 1, 200])
def test_a_high_expectile_stitches_halves_that_no_episode_joined(scale):
    steps = logged(HALVES)
    steps = steps._replace(rewards=scale * steps.rewards)
    mean, best = (fit_values(features(2), features(4), steps, 0.9, tau) for tau in (0.5, 0.99))
    assert (mean.action_values / scale).tolist() == pytest.approx([0.3, 0.09, 0, 1], abs=1e-3)
    expectile = 0.99 / (0.99 + 9 * 0.01)
    assert best.state_values[1] / scale == pytest.approx(expectile, abs=1e-3)
    assert best.action_values[1] / scale == pytest.approx(0.9 * expectile, abs=1e-3)
    assert best.error / scale < 1e-3 and best.explained > 0.999
    assert torch.allclose(features(4) @ best.critic[1], best.action_values, atol=1e-4 * scale)


def test_choices_give_the_value_of_another_policy():
    choices = Choices(*map(torch.tensor, ([0, 1, 1], [1, 2, 3], [1.0, 0.25, 0.75])))
    fit = fit_values(features(2), features(4), logged(HALVES), 1.0, choices=choices)
    assert fit.state_values.tolist() == pytest.approx([0.75, 0.75], abs=1e-3)


def test_luck_earns_a_gamble_no_more_than_its_mean():
    steps = logged([(0, 0, 1.0, END, 3), (0, 0, 0.0, END, 7), (0, 1, 0.5, END, 10)])
    fit = fit_values(features(1), features(2), steps, 1.0, 0.99)
    assert fit.action_values.tolist() == pytest.approx([0.3, 0.5], abs=0.01)
    assert fit.state_values[0] < 0.5


def test_rewards_that_can_only_be_memorised_show_in_the_error_and_are_not_fitted():
    torch.manual_seed(0)
    noise = torch.nn.functional.pad(torch.randn(100, 120), (0, 1), value=1.0)
    each, rewards = torch.arange(100), torch.randn(100).sign()
    steps = Transitions(each, each, rewards, torch.full([100], END), torch.ones(100), each)
    fit = fit_values(noise, noise, steps, 1.0)
    assert fit.error > 0.9 and fit.explained < 0.1
    assert fit.action_values.abs().mean() < 0.6


def test_a_state_that_was_seen_once_does_not_explain_its_actions_reward_away():
    torch.manual_seed(0)
    each, rewards = torch.arange(60), (torch.arange(60) % 3 == 0).float()
    states = torch.nn.functional.pad(torch.randn(60, 80), (0, 1), value=1.0)
    actions = torch.nn.functional.pad(rewards[:, None].repeat(1, 80), (0, 1), value=1.0)
    steps = Transitions(each, each, rewards, torch.full([60], END), torch.ones(60), each)
    fit = fit_values(states, actions, steps, 1.0, 0.9)
    assert fit.error < 0.01 and (fit.action_values - fit.state_values)[rewards == 0].max() < -0.5


def test_one_task_has_no_held_out_error():
    fit = fit_values(features(2), features(4), logged(HALVES, tasks=1), 0.9)
    assert fit.error is None and fit.action_values[3] == pytest.approx(1, abs=0.05)


def test_a_value_that_is_only_extrapolated_cannot_run_away():
    # The state after the cut lies far along the line through the two others.
    line = features(1) * torch.tensor([[x, 1.0, 1, 1, 1] for x in (0, 1, 50)])
    steps = logged([(0, 0, 0.0, END, 1), (1, 1, 1.0, END, 1), (1, 1, 0.0, 2, 1)])
    assert fit_values(line, features(2), steps, 1.0).action_values.max() <= 1.001

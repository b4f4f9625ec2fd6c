import pytest
import torch

from tests.launch import launch_two
from tests.train.gradients import record


@pytest.mark.parametrize("algorithm", ["grpo", "ppo"])
def test_one_pass_and_several_give_one_gradient(tiny_model, tmp_path, algorithm):
    name = tiny_model("llama").name
    whole, split = (record(name, tmp_path, algorithm, budget) for budget in (None, 1))
    assert whole[0, :-1].abs().max() > 1e-3
    assert (whole - split).abs().max() < 1e-5


@pytest.mark.parametrize("nodes", [1, 2])
def test_two_ranks_give_the_gradients_and_learning_rates_of_one(tiny_model, tmp_path, nodes):
    name = tiny_model("llama").name
    launch_two("-m", "tests.train.gradients", name, tmp_path, nodes=nodes)
    for algorithm in ("grpo", "ppo"):
        alone = record(name, tmp_path / "alone", algorithm)
        for rank in (0, 1):
            found = torch.load(tmp_path / f"rank-{rank}-of-2.pt")[algorithm]
            assert (found - alone).abs().max() < 1e-5

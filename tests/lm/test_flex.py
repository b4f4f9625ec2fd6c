"""FlexAttention has no backward pass on a CPU, so its mask is checked, and run through SDPA."""

import random

import pytest
import torch
from torch.nn.attention.flex_attention import create_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from plangrad.lm import flex, flex_trial
from plangrad.lm.adapters import load_for_training
from plangrad.lm.blocks import Branch, visibility
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.plans import Shape
from plangrad.lm.tree import PrefixTree
from tests import tiny
from tests.lm.test_exactness import assert_trains_as_stock, policy  # noqa: F401

CPU = torch.device("cpu")


def as_the_kernel_reads(mask):
    """Whole tiles are seen, partial ones ask `mask_mod`, and the others are skipped."""
    size = mask.seq_lengths[0]
    asked, seen = create_mask(mask.mask_mod, 1, 1, size, size, CPU)[0, 0], torch.zeros(size, size)
    tables = (mask.kv_num_blocks, mask.kv_indices), (mask.full_kv_num_blocks, mask.full_kv_indices)
    for (counts, order), source in zip(tables, (asked, torch.ones(size, size)), strict=True):
        for row, count in enumerate(counts[0, 0].tolist()):
            for column in order[0, 0, row, :count].tolist():
                tile = tuple(slice(n * flex.TILE, (n + 1) * flex.TILE) for n in (row, column))
                seen[tile] += source[tile]
    assert seen.max() == 1, "no pair is counted twice"
    return seen.bool()


def stand_in(query, key, value, block_mask, **options):
    seen = as_the_kernel_reads(block_mask)
    return scaled_dot_product_attention(query, key, value, seen, **options)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(flex, "TILE", 16)
    monkeypatch.setattr(flex, "proved", set())


@pytest.mark.parametrize("seed", range(20))
def test_a_node_sees_just_its_ancestors_within_its_window(seed):
    draw, rows = random.Random(seed), [[0] * 40]
    for _ in range(draw.randint(0, 8)):
        parent = draw.choice(rows)
        rows.append(parent[: draw.randint(0, len(parent))] + [len(rows)] * draw.randint(0, 60))
    tree, branches, window = PrefixTree(), [], draw.choice([None, 1, 20, 45])
    for row in sorted(filter(None, rows)):
        known = len(tree)
        branches.append(Branch(tree.add(row), len(tree) - known))
    mask = flex.block_mask(branches, Shape(window, 1, 1, torch.float32, CPU))
    _, expected = visibility([branch for branch in branches if branch.new], window)
    seen = as_the_kernel_reads(mask)
    assert seen[: len(tree), : len(tree)].tolist() == expected.tolist()
    assert not seen[: len(tree), len(tree) :].any() and seen.any(1).all()


def test_tiles_between_branches_are_skipped():
    mask = flex.block_mask(flex_trial._tree(32, 64), Shape(None, 1, 1, torch.float32, CPU))
    assert mask.kv_num_blocks.sum() == 14, "only those on the diagonal are partial"
    assert mask.full_kv_num_blocks.sum() == 1 + 3 * (4 * 2 + 6)


@pytest.mark.parametrize("policy", ["llama", "mistral"], indirect=True)
def test_a_model_that_has_passed_the_trial_trains_as_stock(policy, monkeypatch):  # noqa: F811
    config, checkpoint, stock = policy
    lm, samples, calls = (
        load_for_training(config, checkpoint, 0),
        tiny.branching_samples(count=5),
        [],
    )
    monkeypatch.setattr(flex, "kernel", lambda: calls.append(1) or stand_in)
    flex_trial.try_for(lm.model, CPU)
    calls.clear()
    assert_trains_as_stock(lm, stock, samples)
    assert calls


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(flex_attention, "backward on CPU"), (lambda *a, **k: stand_in(*a, **k) * 1.1, "differ")],
)
def test_a_kernel_that_fails_or_is_wrong_is_not_used(
    tiny_model, monkeypatch, capsys, kernel, cause
):
    model = tiny.adapted(tiny_model("llama")).model
    monkeypatch.setattr(flex, "kernel", lambda: kernel)
    flex_trial.try_for(model, CPU)
    assert cause in capsys.readouterr().err and not flex.proved
    assert score_tokens(model, tiny.branching_samples(1), tree=True).logprobs.isfinite().all()

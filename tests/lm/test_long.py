"""Long prompts: a shared prefix runs once, in bounded memory, and nothing else changes."""

import random
from dataclasses import replace

import pytest
import torch

from plangrad.checkpoints import Checkpoint
from plangrad.lm import blocks, dense, sparse
from plangrad.lm.adapters import load_for_sampling, load_for_training
from plangrad.lm.attention import Cached, TreeLayout
from plangrad.lm.blocks import Branch
from plangrad.lm.caches import SlotCache, StateCache
from plangrad.lm.linear import has_onednn
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.model import load_model
from plangrad.lm.packing import inputs_of, pack
from plangrad.lm.plans import Shape
from plangrad.lm.sampler import Sampler
from plangrad.lm.tree import PrefixTree
from tests import tiny
from tests.lm.test_exactness import assert_trains_as_stock, policy, stock_logprobs  # noqa: F401


@pytest.fixture
def deep(monkeypatch):
    """Paths of a few dozen tokens count as long."""
    monkeypatch.setattr(blocks, "DEEP", 20)
    monkeypatch.setattr(blocks, "CPU_BLOCKING", blocks.Blocking(16, 256, 32))


def conversations(count, system, turns, said, replied):
    draw, samples = random.Random(0), []
    for _ in range(count):
        prompt = [5] * system
        for _ in range(turns):
            prompt += draw.choices(range(4, 99), k=said)
            samples.append(tiny.sample(prompt, reply := draw.choices(range(4, 99), k=replied)))
            prompt += reply
    return samples


def distinct(samples):
    tree = PrefixTree()
    for sample in samples:
        tree.add(inputs_of(sample))
    return len(tree)


def tokens_run(lm):
    run = []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, x: run.append(x[0].numel()))
    return run


@pytest.mark.parametrize("system", [600, 4000])
def test_passes_run_a_long_prefix_about_once_and_do_not_grow_with_the_batch(system):
    samples = conversations(24, system, turns=6, said=200, replied=40)
    sizes = [distinct([samples[i] for i in batch]) for batch in pack(samples, 1024, tree=True)]
    assert sum(sizes) <= 1.5 * distinct(samples)
    assert max(sizes) <= 4 * len(inputs_of(samples[-1]))


def test_long_replies_end_a_pass_before_their_logits_grow_too_large():
    samples = conversations(8, 9000, turns=1, said=1, replied=900)
    assert max(map(len, pack(samples, 1024, tree=True))) == 4


@pytest.mark.parametrize(
    "policy", ["llama", "gemma2", "gemma4", "gpt_oss", "qwen3_5"], indirect=True
)
def test_a_pass_far_over_its_budget_has_stock_logprobs_and_gradients(policy, deep):  # noqa: F811
    config, checkpoint, stock = policy
    lm = load_for_training(config.model_copy(update={"max_tokens": 16}), checkpoint, seed=0)
    samples = tiny.branching_samples(count=5)
    assert_trains_as_stock(lm, stock, samples)


@pytest.mark.skipif(not has_onednn(), reason="whole products need oneDNN")
@pytest.mark.parametrize("longest_shallow", [20, 1000])
@pytest.mark.parametrize("whole_products", [False, True])
@pytest.mark.parametrize("policy", ["llama"], indirect=True)
def test_either_cpu_kernel_trains_as_stock(policy, monkeypatch, whole_products, longest_shallow):  # noqa: F811
    monkeypatch.setattr(blocks, "DEEP", longest_shallow)
    monkeypatch.setattr(dense, "prefers_onednn", lambda: whole_products)
    monkeypatch.setattr(dense, "FEWEST_ROWS", 7)
    monkeypatch.setattr(dense, "MOST_SCORES", 2000)
    config, checkpoint, stock = policy
    lm = load_for_training(config, checkpoint, seed=0)
    assert_trains_as_stock(lm, stock, tiny.branching_samples(count=5))


def stored_for_backward(model, length):
    sizes = {}

    def note(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        scores = score_tokens(model.train(), [tiny.sample([5] * length, [6])], tree=True)
    assert scores.logprobs.requires_grad
    return sum(sizes.values())


def test_what_a_pass_stores_is_linear_in_its_length_and_far_less_over_its_budget(tiny_model, deep):
    config = tiny_model("llama")
    roomy, tight = (
        load_for_training(config.model_copy(update={"max_tokens": n}), Checkpoint(config.name), 0)
        for n in (4096, 16)
    )
    whole = stored_for_backward(roomy.model, 1000)
    assert whole < 2 * stored_for_backward(roomy.model, 500)
    assert stored_for_backward(tight.model, 1000) < whole / 3
    roomy.model.activation_checkpointing_enable()
    assert stored_for_backward(roomy.model, 1000) < whole / 3, "fused layers follow the setting"


@pytest.mark.parametrize("by_row", ["padded", "sparse"])
@pytest.mark.parametrize("policy", ["llama", "gemma2", "gpt_oss", "phi3", "lfm2"], indirect=True)
def test_sampling_in_pieces_has_stock_logprobs(policy, deep, monkeypatch, by_row):  # noqa: F811
    config, checkpoint, stock = policy
    blocking = blocks.CPU_BLOCKING._replace(pads_rows=by_row == "padded")
    monkeypatch.setattr(blocks, "CPU_BLOCKING", blocking)
    monkeypatch.setattr(sparse, "FEWEST_PATHS", 1)
    monkeypatch.setattr(sparse, "MOST_READS", 100)
    lm = replace(load_for_sampling(config, checkpoint), max_tokens=40)
    prompts = [sample.prompt_ids for sample in tiny.branching_samples(count=8)]
    samples = Sampler(lm, temperature=1, max_new_tokens=8).complete(prompts, "a")
    stored = torch.tensor([logprob for sample in samples for logprob in sample.logprobs])
    assert (stock_logprobs(stock, samples) - stored).abs().max() < 1e-4


@pytest.mark.parametrize("kind", ["llama", "qwen3_5"])
def test_a_long_prompt_is_sampled_from_once_and_within_the_budget(tiny_model, kind):
    lm = replace(load_model(tiny_model(kind)), max_tokens=50, stop_ids=frozenset())
    run, prompt = tokens_run(lm), list(range(10, 130))
    sampler = Sampler(lm, temperature=0, max_new_tokens=3)
    first, *_ = sampler.complete([prompt] * 8, "a")
    sampler.complete([[*prompt, *first.token_ids, 7]] * 8, "a")
    assert run == [50, 50, 20, 1, 1, 2, 1, 1]


@pytest.mark.parametrize("shared", [0, 200, 990])
def test_with_a_gpus_settings_decoding_attends_to_little_that_is_masked(monkeypatch, shared):
    monkeypatch.setattr(blocks, "CPU_BLOCKING", blocks.GPU_BLOCKING)
    draw, tree, cpu = random.Random(0), PrefixTree(), torch.device("cpu")
    rows = [[0] * shared + [n + 1] * draw.randint(1, 1000 - shared) for n in range(128)]
    branches = [Branch(tree.add(row), 1) for row in rows]
    layout = TreeLayout(branches, cpu, {}, Cached(SlotCache(), StateCache()))
    (plan,) = layout.plans(Shape(None, 2, 2, torch.float32, cpu))
    assert sum(map(len, rows)) <= plan.pairs <= 2 * sum(map(len, rows))

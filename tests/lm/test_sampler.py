from dataclasses import replace

import pytest
import torch

from plangrad.errors import UserError
from plangrad.lm.forward import Logits
from plangrad.lm.model import load_model
from plangrad.lm.sampler import Sampler, draw
from tests import tiny

PROMPT = list(range(10, 50))


@pytest.fixture
def lm(tiny_model):
    return load_model(tiny_model("llama"))


def tokens(lm, prompts, seed="a", temperature=1.0):
    samples = Sampler(lm, temperature=temperature, max_new_tokens=6).complete(prompts, seed)
    return [sample.token_ids for sample in samples]


def test_the_checkpoints_top_k_of_one_has_no_say(lm):
    assert lm.model.generation_config.top_k == 1
    assert len(set(tokens(lm, [PROMPT] * 8))) == 8


def test_a_sample_depends_on_its_seed_and_not_on_its_neighbours(lm):
    alone = tokens(lm, [PROMPT])
    assert tokens(lm, [PROMPT, [5, 6], PROMPT[:9]])[:1] == alone
    assert tokens(replace(lm, max_tokens=1), [PROMPT, [5, 6]])[:1] == alone
    assert tokens(lm, [PROMPT], seed="b") != alone


def test_greedy_matches_generate(lm):
    expected = lm.model.generate(torch.tensor([PROMPT]), do_sample=False, max_new_tokens=6)
    assert tokens(lm, [PROMPT], temperature=0) == [tuple(expected[0, len(PROMPT) :].tolist())]


def test_tokens_are_drawn_in_proportion_and_never_at_probability_zero():
    logits = Logits(torch.tensor([[0.0, 0.1, 0.0, 0.9, 0.0]]).log(), torch.zeros(1000).long())
    drawn, _ = draw(logits, torch.linspace(0, 0.9995, 1000), temperature=1)
    assert drawn.bincount(minlength=5).tolist() == [0, 100, 0, 900, 0]


def test_a_random_number_that_rounds_to_one_still_draws_a_possible_token():
    logits = Logits(torch.tensor([[0.0, 1.0]]).log(), torch.zeros(1).long())
    assert draw(logits, torch.tensor([1 - 1e-12]), temperature=1)[0].tolist() == [1]


def test_either_stop_id_finishes_a_sample(lm):
    samples = Sampler(lm, temperature=5, max_new_tokens=60).complete([PROMPT] * 100, "a")
    endings = {s.token_ids[-1] for s in samples if s.finish == "stop"}
    assert endings == {tiny.EOS, tiny.END}
    assert all(len(s.token_ids) == 60 for s in samples if s.finish == "length")


def test_a_reply_ends_at_the_models_context(tiny_model):
    lm = load_model(tiny_model("gpt2"))
    (sample,) = Sampler(lm, temperature=0, max_new_tokens=9).complete([[5] * 510], "a")
    assert (len(sample.token_ids), sample.finish) == (2, "length")


def test_a_shared_prompt_runs_once_and_is_kept_across_turns(lm):
    run = []
    lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, x: run.append(x[0].numel()))
    sampler = Sampler(lm, temperature=0, max_new_tokens=3)
    first, *_ = sampler.complete([PROMPT] * 8, "a")
    sampler.complete([[*PROMPT, *first.token_ids, 7]] * 8, "a")
    assert run == [len(PROMPT), 1, 1, 2, 1, 1]


def test_running_out_of_memory_names_the_key_to_lower(lm):
    lm.model.register_forward_pre_hook(lambda *_: torch.empty(1 << 58))
    with pytest.raises(UserError, match=r"lower model\.max_tokens"):
        tokens(lm, [PROMPT])

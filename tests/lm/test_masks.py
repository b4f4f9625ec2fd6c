"""Sampling and scoring under masks, against the plain formula on stock transformers."""

import base64
import zlib

import pytest
import torch

from plangrad.lm.constraint import Grammar, Guide, vocabulary_of
from plangrad.lm.logprobs import score_tokens
from plangrad.lm.masks import masks_of
from plangrad.lm.sampler import Sampler
from plangrad.lm.values import frozen_pass, head_inputs
from tests import tiny

PROMPT = [5, 6, 7]
TEMPERATURE = 0.6
GRAMMARS = ('start: /[a-c]{1,3}/ ": optional " /[0-9]+/', "start: /[b-f]{2,5}/", None)


@pytest.fixture(scope="module")
def lm(tiny_model):
    return tiny.adapted(tiny_model("llama"))


@pytest.fixture(scope="module")
def samples(lm):
    """From one prompt, and so one row of logits, under two grammars and under none."""
    vocabulary = vocabulary_of(lm.chat, lm.stop_ids)
    sampler = Sampler(lm, temperature=TEMPERATURE, max_new_tokens=12)
    for number, lark in enumerate(GRAMMARS * 4):
        sampler.submit(number, PROMPT, str(number), lark and Guide(vocabulary, Grammar(lark)))
    found = {}
    while len(found) < 12:
        found.update(sampler.step())
    return [found[number] for number in range(12)]


def test_requests_with_one_row_of_logits_each_keep_to_their_own_grammar(lm, samples):
    texts = [lm.chat.decode(sample.token_ids) for sample in samples]
    assert all(": optional " in text for text in texts[0::3])
    assert all(set(text) <= set("bcdef") for text in texts[1::3])
    assert all(not sample.masks and not sample.mask_ids for sample in samples[2::3])


@pytest.mark.parametrize("tree", [True, False])
def test_on_unchanged_weights_every_ratio_is_one(lm, samples, tree):
    sampled = torch.tensor([value for sample in samples for value in sample.logprobs])
    assert (score_tokens(lm.model, samples, tree=tree).logprobs - sampled).abs().max() < 1e-4
    assert (torch.cat(frozen_pass(lm, samples)[0]) - sampled).abs().max() < 1e-4


def test_gradients_and_entropy_are_those_of_the_masked_softmax(lm, samples):
    def gradient(logprobs):
        weights = [p for p in lm.model.parameters() if p.requires_grad]
        loss = logprobs @ torch.linspace(-1, 1, len(logprobs))
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])

    logprobs, entropies = [], []
    for sample in samples:
        logits = lm.model(torch.tensor([[*PROMPT, *sample.token_ids]])).logits[0, len(PROMPT) - 1 :]
        for row, token, mask in zip(logits, sample.token_ids, masks_of(sample), strict=False):
            allowed = [token] if mask is None else allowed_by(mask, len(row))
            policy = torch.distributions.Categorical(logits=row[allowed] / TEMPERATURE)
            logprobs.append(policy.logits[allowed.index(token)])
            entropies.append(policy.entropy())
    scores = score_tokens(lm.model, samples, tree=True)
    assert torch.allclose(scores.entropy, torch.stack(entropies), atol=1e-4)
    assert torch.allclose(gradient(scores.logprobs), gradient(torch.stack(logprobs)), atol=1e-4)


def test_forced_tokens_are_not_projected_to_the_vocabulary(lm, samples):
    chosen = [mask is not None for mask in masks_of(samples[0])]
    with head_inputs(lm.model) as hidden:
        score_tokens(lm.model, samples[:1], tree=True)
    assert len(hidden[0]) == 2 + sum(chosen[1:-1]) < len(chosen)


def allowed_by(mask, size):
    """By the documented format, as another program would read it."""
    bits = int.from_bytes(zlib.decompress(base64.b64decode(mask)), "little") if mask else -1
    return [token for token in range(size) if bits >> token & 1]

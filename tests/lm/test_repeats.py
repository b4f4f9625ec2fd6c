import pytest
import torch

from plangrad.lm.decoding import decoder_for
from plangrad.lm.model import load_model
from plangrad.lm.repeats import RememberingDecoder
from plangrad.lm.sampler import Sampler

PROMPTS = [[5, 6, 7], [5, 6, 8], [5, 6, 7]]


def turns(lm, wrap, monkeypatch):
    """The samples of several turns with the same prompts, and the passes that each turn took."""
    monkeypatch.setattr("plangrad.lm.decoding.RememberingDecoder", wrap)
    sampler, passes, samples = Sampler(lm, temperature=0.05, max_new_tokens=4), [], []
    with lm.model.register_forward_hook(lambda *_: passes.append(passes.pop() + 1)):
        for seed in "aaabcd":
            passes.append(0)
            samples += sampler.complete(PROMPTS, seed)
    return samples, passes


@pytest.mark.parametrize("room", [None, 5000])
def test_a_prompt_that_keeps_coming_back_gets_the_same_samples_with_no_pass(
    tiny_model, monkeypatch, room
):
    lm = load_model(tiny_model("llama"))
    if room:
        monkeypatch.setattr("plangrad.lm.repeats.MAX_BYTES", room)
    plain, all_passes = turns(lm, lambda decoder: decoder, monkeypatch)
    remembered, passes = turns(lm, RememberingDecoder, monkeypatch)
    assert len({sample.token_ids for sample in plain}) > 2
    for one, other in zip(plain, remembered, strict=True):
        assert one.token_ids == other.token_ids
        assert one.logprobs == pytest.approx(other.logprobs, abs=1e-3)
    assert passes[0] == all_passes[0] and (passes[2] == 0) == (room is None)


@torch.no_grad()
def test_a_sequence_can_be_closed_while_its_stored_logits_wait(tiny_model):
    decoder = decoder_for(load_model(tiny_model("llama")))
    for key in range(2):
        decoder.open(key, PROMPTS[0])
        decoder.step()
        decoder.close(key)
    decoder.open("hangs up", PROMPTS[0])
    decoder.open("stays", PROMPTS[1])
    decoder.close("hangs up")
    assert decoder.step()[0] == ["stays"]

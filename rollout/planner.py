"""Planners: whatever picks the next action. The agent asks for many and takes them as they come."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Protocol, cast

from plangrad.files import digest
from plangrad.lm.model import LanguageModel
from plangrad.lm.sampler import Sampler
from plangrad.records import Action, Sample, Step
from plangrad.rollout.actions import ParseError, early_finish, format_action, parse_action
from plangrad.rollout.memory import Memory, PromptFormat


class ContextOverflow(Exception):
    """The prompt leaves the model no room to reply."""


class Planner(Protocol):
    def ask(self, memory: Memory, seed: str) -> None:
        """Start deciding the next step."""

    def poll(self) -> list[tuple[Memory, Step]]:
        """Do some work, and return the decisions that are ready."""


class ModelPlanner:
    """A causal language model. Its cache lives as long as it does: one planner for each shard."""

    def __init__(
        self, lm: LanguageModel, prompt: PromptFormat, *, temperature: float, max_new_tokens: int
    ) -> None:
        self._lm = lm
        self._prompt = prompt
        self._encode = lru_cache(maxsize=256)(lm.chat.encode)
        self._sampler = Sampler(
            lm,
            temperature=temperature,
            max_new_tokens=max_new_tokens,
            ends_early=lambda tokens: early_finish(lm.chat.decode(tokens)),
        )

    def ask(self, memory: Memory, seed: str) -> None:
        prompt_ids = self._encode(tuple(self._prompt.messages(memory)))
        if len(prompt_ids) >= self._lm.context:
            raise ContextOverflow
        self._sampler.submit(memory, prompt_ids, seed)

    def poll(self) -> list[tuple[Memory, Step]]:
        return [(cast(Memory, key), self._step(sample)) for key, sample in self._sampler.step()]

    def _step(self, sample: Sample) -> Step:
        text = self._lm.chat.decode(sample.token_ids)
        action, parse_error = None, None
        try:
            if sample.finish == "length":
                raise ParseError("the reply was too long")
            action = parse_action(text)
        except ParseError as error:
            parse_error = str(error)
        state = digest(sample.prompt_ids)
        return Step(state=state, text=text, action=action, parse_error=parse_error, sample=sample)


class ScriptedPlanner:
    """Plays given actions. `scripts` is keyed by each episode's seed."""

    def __init__(self, scripts: Mapping[str, Sequence[Action]]) -> None:
        self._scripts = scripts
        self._ready: list[tuple[Memory, Step]] = []

    def ask(self, memory: Memory, seed: str) -> None:
        played = self._scripts[seed.rpartition("/")[0]][: len(memory.steps) + 1]
        texts = [format_action(action) for action in played]
        state = digest([memory.query, *texts[:-1]])
        self._ready.append((memory, Step(state=state, text=texts[-1], action=played[-1])))

    def poll(self) -> list[tuple[Memory, Step]]:
        ready, self._ready = self._ready, []
        return ready

"""Generators: they write the final answer from memory. They are never trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from plangrad.lm.chat import Message
from plangrad.lm.model import LanguageModel
from plangrad.lm.sampler import Sampler
from plangrad.rollout.memory import Memory, observation


class Draft(NamedTuple):
    memory: Memory
    answer: str
    """What the planner answered; empty if it never did."""


class Generator(Protocol):
    def write(self, drafts: Sequence[Draft]) -> list[str]: ...


@dataclass(frozen=True)
class TemplateGenerator:
    template: str = "{answer}"

    def write(self, drafts: Sequence[Draft]) -> list[str]:
        return [
            draft.answer and self.template.replace("{answer}", draft.answer) for draft in drafts
        ]


@dataclass(frozen=True)
class ModelGenerator:
    lm: LanguageModel
    max_new_tokens: int

    def write(self, drafts: Sequence[Draft]) -> list[str]:
        sampler = Sampler(self.lm, temperature=0, max_new_tokens=self.max_new_tokens)
        samples = sampler.complete([self._prompt(draft) for draft in drafts], seed="greedy")
        return [self.lm.chat.decode(sample.token_ids).strip() for sample in samples]

    def _prompt(self, draft: Draft) -> tuple[int, ...]:
        notes = [observation(step) for step in draft.memory.steps if step.calls]
        if draft.answer:
            notes.append(f"Draft answer: {draft.answer}")
        request = f"Question: {draft.memory.query}\nGive the answer alone, in a few words."
        prompt = self.lm.chat.encode([Message("user", "\n".join(["Notes:", *notes, request]))])
        # The oldest notes are the ones to lose if they do not all fit.
        return prompt[-max(self.lm.context - self.max_new_tokens, 1) :]

"""What a planner would have done at the steps of stored episodes. No tool is run."""

import json
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from torch import Tensor

from plangrad.config import AgentConfig
from plangrad.files import digest
from plangrad.lm.constraint import Guide
from plangrad.lm.model import LanguageModel
from plangrad.lm.sampler import Sampler
from plangrad.lm.values import ACTION, STATE, frozen_pass
from plangrad.records import PLANNER, Action, Episode, Sample, Usage
from plangrad.rollout.planners.base import read_choice
from plangrad.rollout.prompts.building import Prompt, situations
from plangrad.rollout.prompts.continuing import prompt_after
from plangrad.rollout.prompts.grammar import ReplyGrammars
from plangrad.rollout.prompts.memory import Memory

MORE_LIKELY_THAN_NOT = math.log(0.5)


class Reply(NamedTuple):
    token_ids: tuple[int, ...]
    tools: tuple[str, ...]
    action: str
    """Equal for the same tools with the same inputs, whatever the reasoning and the spelling."""


class Asked(NamedTuple):
    """A logged step of the planner's."""

    place: int
    """Among the episode's steps."""
    state: str
    reply: Reply
    logprob: float
    """Of that reply, under the planner that was asked."""


class _Question(NamedTuple):
    state: str
    sample: Sample
    reply: Reply
    prompt: Prompt
    guide: Callable[[], Guide] | None


def decisions(episode: Episode) -> list[tuple[int, Sample]]:
    """The places and tokens of the steps that are the planner's own."""
    steps = enumerate(episode.steps)
    return [(n, s.sample) for n, s in steps if s.actor == PLANNER and s.taught and s.sample]


@dataclass
class SecondOpinion:
    """It asks once in each state, and keeps the answers, with the features that a fit needs."""

    lm: LanguageModel
    settings: AgentConfig
    samples: int
    """How many replies to draw in each state. A single one is greedy."""
    temperature: float
    replies: dict[str, list[Reply]] = field(default_factory=dict)
    """The planner's own, by state."""
    state_features: dict[str, Tensor] = field(default_factory=dict)
    action_features: dict[tuple[str, str], Tensor] = field(default_factory=dict)
    """By state and action, for the logged ones and the planner's own."""
    _logprobs: dict[tuple[str, Reply], float] = field(default_factory=dict)

    def ask(self, episodes: Sequence[Episode], prompt: Prompt) -> list[list[Asked]]:
        """The episodes have token ids of this model, under this prompt format."""
        by_episode = [self._questions(episode, prompt) for episode in episodes]
        asked = (question for found in by_episode for question in found.values())
        new = {(q.state, q.reply): q for q in asked if (q.state, q.reply) not in self._logprobs}
        scored = self._score([(*key, question.sample) for key, question in new.items()])
        for (state, reply), logprobs in zip(new, scored, strict=True):
            self._logprobs[state, reply] = float(logprobs.sum())
            if self._is_greedy(logprobs):
                self.replies.setdefault(state, [reply])
        self._sample([question for question in new.values() if question.state not in self.replies])
        return [
            [Asked(n, q.state, q.reply, self._logprobs[q.state, q.reply]) for n, q in found.items()]
            for found in by_episode
        ]

    def state_after(self, episode: Episode, prompt: Prompt) -> str:
        key = episode.environment.state_key if episode.environment else None
        return digest([prompt_after(episode, prompt, self.lm.chat), key])

    def _questions(self, episode: Episode, prompt: Prompt) -> dict[int, _Question]:
        known, questions = list(situations(episode, prompt)), {}
        for place, sample in decisions(episode):
            step, situation = episode.steps[place], known[place]
            assert situation
            # A reply that was logged under a grammar is scored under it, so its rival must be too.
            is_constrained = self.settings.constrained or sample.mask_ids
            questions[place] = _Question(
                state=digest([sample.prompt_ids, step.state_key]),
                sample=sample.model_copy(update={"temperature": self.temperature}),
                reply=_reply_of(step.actions, step.text, sample),
                prompt=situation[0],
                guide=partial(self._guide, *situation) if is_constrained else None,
            )
        return questions

    def _guide(self, prompt: Prompt, memory: Memory) -> Guide:
        return ReplyGrammars(prompt, self.lm.chat, self.lm.stop_ids).guide(memory)

    def _is_greedy(self, logprobs: Tensor) -> bool:
        """Whether a reply is sure to be the greedy one, which saves decoding it token by token."""
        is_likeliest = bool(logprobs.min() > MORE_LIKELY_THAN_NOT)
        return self.samples == 1 and is_likeliest and len(logprobs) <= self.settings.max_new_tokens

    def _score(self, replies: Sequence[tuple[str, Reply, Sample]]) -> list[Tensor]:
        """Each reply's log-probs. Its features are kept."""
        if not replies:
            return []
        logprobs, features = frozen_pass(self.lm, [sample for _, _, sample in replies])
        for (state, reply, _), found in zip(replies, features, strict=True):
            self.state_features.setdefault(state, found[STATE].clone())
            self.action_features.setdefault((state, reply.action), found[ACTION].clone())
        return logprobs

    def _sample(self, questions: Sequence[_Question]) -> None:
        by_state = {question.state: question for question in questions}
        if not by_state:
            return
        logged = {
            (question.state, question.reply.token_ids): question.reply for question in questions
        }
        prompt, chat = questions[0].prompt, self.lm.chat
        sampler = Sampler(
            self.lm,
            temperature=self.temperature if self.samples > 1 else 0.0,
            max_new_tokens=self.settings.max_new_tokens,
            ends_early=lambda tokens: prompt.format.early_finish(prompt.read(tokens, chat)),
        )
        for state, question in by_state.items():
            for n in range(self.samples):
                guide = question.guide and question.guide()
                sampler.submit((state, n), question.sample.prompt_ids, f"{state}/{n}", guide)
        drawn: dict[Hashable, Sample] = {}
        while len(drawn) < len(by_state) * self.samples:
            drawn.update(sampler.step())
        del sampler  # Its cache is large, and one more pass is to come.
        unseen = {}
        for state, question in by_state.items():
            for sample in (drawn[state, n] for n in range(self.samples)):
                reply = logged.get((state, sample.token_ids)) or self._read(question.prompt, sample)
                self.replies.setdefault(state, []).append(reply)
                if (state, reply.action) not in self.action_features:
                    unseen[state, reply.action] = state, reply, sample
        self._score(list(unseen.values()))

    def _read(self, prompt: Prompt, sample: Sample) -> Reply:
        cut_off = sample.finish == "length" and sample.token_ids[-1] not in self.lm.stop_ids
        text = prompt.read(sample.token_ids, self.lm.chat)
        choice = read_choice(prompt.format, text, state="", cut_off=cut_off, usage=Usage())
        return _reply_of(choice.actions, text, sample)


def _reply_of(actions: Sequence[Action], text: str, sample: Sample) -> Reply:
    """A reply that does not parse has no tools, and goes by its text."""
    calls = [(action.tool.lower(), _canonical(action.input)) for action in actions]
    return Reply(sample.token_ids, tuple(tool for tool, _ in calls), digest(calls or text))


def _canonical(text: str) -> str:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text), dict):
            return json.dumps(arguments, sort_keys=True)
    return text.strip()

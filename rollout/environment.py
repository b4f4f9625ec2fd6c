"""All of the agent but its planner, built from the config."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from plangrad.config import Config
from plangrad.lm.adapters import for_sampling
from plangrad.lm.chat import Chat
from plangrad.lm.model import LanguageModel, load_model
from plangrad.records import PLANNER, Demonstration, Episode, Sample, Task
from plangrad.reward.verifier import HeuristicVerifier
from plangrad.rollout.agent import Agent, must_answer, play
from plangrad.rollout.executor import Executor
from plangrad.rollout.generator import Generator, ModelGenerator, TemplateGenerator
from plangrad.rollout.memory import Memory, prompt_format
from plangrad.rollout.planner import ModelPlanner, Planner, ScriptedPlanner


class Environment:
    def __init__(self, config: Config, executor: Executor) -> None:
        self._config = config
        self.executor = executor
        self.prompt = prompt_format(config.agent, executor)

    def agent(self, planner: Planner) -> Agent:
        settings = self._config.agent
        verifier = HeuristicVerifier(settings.patience)
        limits = settings.max_turns, settings.concurrency
        return Agent(planner, self.executor, verifier, self._generator, *limits)

    def model_agent(self, lm: LanguageModel, temperature: float) -> Agent:
        limit = self._config.agent.max_new_tokens
        planner = ModelPlanner(lm, self.prompt, temperature=temperature, max_new_tokens=limit)
        return self.agent(planner)

    def replay(self, demonstrations: Sequence[Demonstration]) -> list[Episode]:
        """Play demonstrations with the real tools, so that their observations are true."""
        named = {str(number): item for number, item in enumerate(demonstrations, 1)}
        planner = ScriptedPlanner({name: item.actions for name, item in named.items()})
        tasks = {name: Task(id=name, query=item.query) for name, item in named.items()}
        return play(self.agent(planner), tasks)

    def tokenised(self, episode: Episode, chat: Chat) -> Episode:
        """The episode as this prompt format and tokenizer would have seen it, less log-probs."""
        steps = []
        layout = replace(self.prompt, system=episode.system or self.prompt.system)
        for turn, step in enumerate(episode.steps):
            if step.actor != PLANNER:
                steps.append(step)
                continue
            earlier = episode.steps[:turn]
            forced = must_answer(earlier, self._config.agent.max_turns) and not step.calls
            memory = Memory(episode.task.query, list(earlier), forced)
            prompt = chat.encode(layout.messages(memory))
            sample = Sample.given(prompt, chat.encode_reply(step.text))
            steps.append(step.model_copy(update={"sample": sample}))
        return episode.model_copy(update={"steps": tuple(steps)})

    @cached_property
    def _generator(self) -> Generator:
        settings = self._config.agent
        if settings.generator_model is None:
            return TemplateGenerator(settings.answer_template)
        model = self._config.model.named(settings.generator_model)
        return ModelGenerator(for_sampling(load_model(model)), settings.max_new_tokens)

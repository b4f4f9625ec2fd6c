"""All of the agent but its policy, built from the config."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from plangrad import eventloop
from plangrad.checkpoints import Checkpoint
from plangrad.config import Config
from plangrad.config.endpoint import Endpoint, ModelSource
from plangrad.console import say
from plangrad.errors import UserError
from plangrad.lm.adapters import load_for_sampling
from plangrad.lm.chat import Chat
from plangrad.lm.model import LanguageModel
from plangrad.lm.runtime import release_freed_memory
from plangrad.lm.served import ServedChat
from plangrad.records import Demonstration, Episode, Task, Usage, Verdict
from plangrad.reward.judge import load_judge
from plangrad.reward.verifier import HeuristicVerifier, ModelVerifier, Turn
from plangrad.rollout.agent import play
from plangrad.rollout.attempt import Agent
from plangrad.rollout.caps import MEASURES, check_caps, endpoints, episodes_in_flight
from plangrad.rollout.environments import environment_maker, offered_tools
from plangrad.rollout.executor import Executor
from plangrad.rollout.planners.base import Planner, Writer
from plangrad.rollout.planners.controller import Controller, critic_of
from plangrad.rollout.planners.local import LocalPlanner, LocalWriter
from plangrad.rollout.planners.scripted import ScriptedPlanner
from plangrad.rollout.planners.served import ChatPlanner, ServedWriter
from plangrad.rollout.planners.uniform import RandomPlanner
from plangrad.rollout.planners.vllm import VllmPlanner
from plangrad.rollout.prompts.building import prompt_format, tokenised
from plangrad.rollout.prompts.roles import specialists
from plangrad.rollout.scheduler import Batch, Lockstep
from plangrad.rollout.serving.responders import ModelResponder, ScriptedResponder, TeacherResponder
from plangrad.rollout.serving.wire import Responder

if TYPE_CHECKING:
    from plangrad.rollout.serving.program import Program


class AgentFactory:
    """Models load when first needed. An agent holds their caches: make one for each shard."""

    def __init__(self, config: Config, executor: Executor) -> None:
        check_caps(config)
        if config.agent.program and executor.tools:
            raise UserError(
                "tools.enabled cannot apply with agent.program, which has its own tools"
            )
        self._config = config
        self._settings = config.agent.model_copy(update={"concurrency": episodes_in_flight(config)})
        self.executor = executor
        self.tools = offered_tools(config.env, executor)
        """The executor's and the environment's, as a prompt lists them."""
        self.prompt = self._configured = prompt_format(config.agent, self.tools)
        """What agents are built with. A planner that learnt from logs has it replaced."""
        self.team = specialists(config.agent, self.tools)
        self._environment = environment_maker(config.env, executor)
        self._frozen: dict[ModelSource, LanguageModel | ServedChat] = {}
        self._opened = ExitStack()
        self._opened.callback(executor.close)

    def model_agent(self, lm: LanguageModel, temperature: float) -> Agent:
        return self._acting_with(lm, temperature)

    def policy_agent(
        self,
        policy: Checkpoint,
        load: Callable[[], LanguageModel],
        temperature: float,
        *,
        controlled: bool = False,
    ) -> Agent:
        """With our own policy: behind `agent.server`, or else from `load`."""
        config = self._config
        if controlled and config.controller.samples > 1:
            # The critic reads hidden states, which no server gives.
            values = critic_of(load(), policy) if config.controller.value_weight else None
            return self._agent(Controller(load(), self.prompt, config, values), load)
        if config.agent.server is None or policy.model == config.collect.teacher:
            return self.model_agent(load(), temperature)
        if policy.model != config.model.name:
            raise UserError(f"agent.server serves {config.model.name}, and not {policy.model}")
        server = self._model(config.agent.server)
        assert isinstance(server, ServedChat)
        return self._agent(
            VllmPlanner(server.client, policy, self.prompt, temperature, config.agent), load
        )

    def teacher_agent(self, teacher: Endpoint, temperature: float) -> Agent:
        return self._acting_with(self._model(teacher), temperature)

    def random_agent(self) -> Agent:
        # With no model to load, nothing else stops the collector tracing libraries.
        release_freed_memory()
        return self._agent(RandomPlanner(self.prompt, self._config.collect.action_weights), None)

    def replay(self, demonstrations: Sequence[Demonstration]) -> list[Episode]:
        """Play demonstrations with the real tools, so that their observations are true."""
        named = {str(number): item for number, item in enumerate(demonstrations, 1)}
        if "router" in self._settings.pattern:
            named = _with_one_call(named)
        planner = ScriptedPlanner(named, self.prompt, self.team)
        no_caps = {f"episode_{name}": None for name in MEASURES}
        uncapped = self._settings.model_copy(update=no_caps)
        verify = Batch(HeuristicVerifier(uncapped.patience).check).ask
        agent = Agent(
            uncapped,
            self.prompt.roles,
            self.team,
            planner,
            self._environment,
            Lockstep().hold,
            verify,
            generator=self._writer(uncapped.generator_model),
            specialist=planner if uncapped.specialist_model else None,
        )
        if uncapped.program:
            agent = self._with_program(agent, ScriptedResponder(named))
        tasks = {k: Task(id=k, query=item.query, info=item.info) for k, item in named.items()}
        return play(agent, tasks)

    def tokenised(self, episode: Episode, chat: Chat) -> Episode:
        """The episode as this prompt format and tokenizer would have seen it, less log-probs."""
        return tokenised(episode, self._configured, chat)

    def close(self) -> None:
        self._opened.close()

    def _acting_with(self, model: LanguageModel | ServedChat, temperature: float) -> Agent:
        agent = self._agent(self._planner(model, temperature), lambda: model)
        if not self._settings.program:
            return agent
        if isinstance(model, ServedChat):
            return self._with_program(agent, TeacherResponder(model.client, temperature))
        limit = self._settings.max_new_tokens
        return self._with_program(
            agent, ModelResponder(model, self._configured, limit, temperature)
        )

    def _with_program(self, agent: Agent, respond: Responder) -> Agent:
        return replace(agent, program=partial(self._program.play, agent.settings, respond))

    @cached_property
    def _program(self) -> "Program":
        from plangrad.rollout.serving.program import Program  # It imports a web server.

        return self._opened.enter_context(closing(Program(self._settings)))

    def _agent(
        self, planner: Planner, own: Callable[[], LanguageModel | ServedChat] | None
    ) -> Agent:
        settings = self._settings
        reviewer = self._writer(settings.critic_model)
        if own and reviewer is None and "reflect" in settings.pattern:
            reviewer = self._writer_of(own())
        frozen = settings.specialist_model
        return Agent(
            settings,
            self.prompt.roles,
            self.team,
            planner,
            self._environment,
            # With a server in the loop, the order depends on the clock whatever we wait for.
            nullcontext if endpoints(self._config) else Lockstep().hold,
            self._verify,
            generator=self._writer(settings.generator_model),
            reviewer=reviewer,
            specialist=self._planner(self._model(frozen), 0) if frozen else None,
        )

    def _model(self, source: ModelSource) -> LanguageModel | ServedChat:
        if source not in self._frozen and isinstance(source, Endpoint):
            self._frozen[source] = server = ServedChat(source)
            self._opened.callback(server.close)
        elif source not in self._frozen:
            settings = self._config.model.exact()
            self._frozen[source] = load_for_sampling(settings, Checkpoint(str(source)))
        return self._frozen[source]

    def _planner(self, model: LanguageModel | ServedChat, temperature: float) -> Planner:
        limit = self._settings.max_new_tokens
        if isinstance(model, ServedChat):
            return ChatPlanner(model, self.prompt, temperature, limit)
        return LocalPlanner(model, self.prompt, temperature, limit, self._settings.constrained)

    def _writer(self, source: ModelSource | None) -> Writer | None:
        return self._writer_of(self._model(source)) if source else None

    def _writer_of(self, model: LanguageModel | ServedChat) -> Writer:
        limit = self._settings.max_new_tokens
        return (
            ServedWriter(model, limit)
            if isinstance(model, ServedChat)
            else LocalWriter(model, limit)
        )

    @cached_property
    def _verify(self) -> Callable[[Turn], Awaitable[tuple[Verdict, Usage]]]:
        rules, source = HeuristicVerifier(self._settings.patience), self._settings.verifier_model
        if source is None:
            return Batch(rules.check).ask
        judge = load_judge(source, self._config.model)
        self._opened.callback(judge.close)
        verifier = ModelVerifier(rules, judge)
        if not isinstance(source, Endpoint):
            return Batch(verifier.check).ask
        return lambda turn: eventloop.call(lambda: verifier.check([turn])[0])


def _with_one_call(named: dict[str, Demonstration]) -> dict[str, Demonstration]:
    fitting = {name: item for name, item in named.items() if len(item.actions) <= 2}
    if not fitting:
        raise UserError("a router makes one call, and every demonstration has more")
    if left_out := len(named) - len(fitting):
        say(f"a router makes one call: {left_out} demonstrations with more are left out")
    return fitting

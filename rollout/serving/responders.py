"""What answers a request: our planner, a teacher behind a server, or a demonstration."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from plangrad.console import say
from plangrad.data.logs.views import View
from plangrad.errors import UserError
from plangrad.files import digest
from plangrad.lm.constraint import ADVICE, Guide, vocabulary_of
from plangrad.lm.endpoint import Client, Json, Refused
from plangrad.lm.model import LanguageModel
from plangrad.records import ANSWER, Demonstration, Sample, Usage
from plangrad.rollout.planners.base import EndEpisode
from plangrad.rollout.planners.served import TOO_LONG as SAYS_TOO_LONG
from plangrad.rollout.planners.served import numeric_seed
from plangrad.rollout.prompts.actions import ParseError
from plangrad.rollout.prompts.building import Prompt, posed
from plangrad.rollout.prompts.formats import JsonFormat, NativeFormat
from plangrad.rollout.prompts.grammar import ReplyGrammars
from plangrad.rollout.prompts.memory import Memory
from plangrad.rollout.prompts.syntax import syntax_of
from plangrad.rollout.serving.engine import Engine, Job
from plangrad.rollout.serving.menu import Menu
from plangrad.rollout.serving.wire import (
    TOO_LONG,
    ApiError,
    ChatRequest,
    Reply,
    Say,
    read_completion,
)

GRAMMARS_KEPT = 64
COLDEST = 1e-3
"""A temperature below this is greedy: dividing by it would overflow."""
MAY_OPEN_A_CALL = re.compile(r"[{<\[`]")


class ModelResponder:
    def __init__(
        self, lm: LanguageModel, prompt: Prompt, max_new_tokens: int, temperature: float | None
    ) -> None:
        """With no `temperature`, it is the request's, or else 0."""
        self._lm, self._prompt, self._engine = lm, prompt, Engine(lm)
        self._max_new_tokens, self._temperature = max_new_tokens, temperature
        self._grammars: dict[str, ReplyGrammars] = {}
        prompt.encode(Memory("?"), lm.chat)  # A template that will not do shows at once.
        self._has_grammar = _has_grammar(prompt, lm)

    async def __call__(self, request: ChatRequest, view: View, seed: str, say: Say | None) -> Reply:
        options, chat = request.options, self._lm.chat
        prompt, memory = posed(view, self._prompt)
        menu = Menu.of(request, view, prompt.format.max_calls)
        reader = menu.narrowed(prompt)
        try:
            ids, guide = prompt.encode(memory, chat), self._guide(menu, reader)
        except UserError as error:
            raise ApiError(str(error).partition(f"; {ADVICE}")[0]) from None
        if len(ids) >= self._lm.context:
            raise ApiError(
                f"this model's maximum context length is {self._lm.context} tokens, "
                f"and the prompt has {len(ids)}",
                code=TOO_LONG,
                param="messages",
            )

        async def watch(tokens: tuple[int, ...]) -> None:
            if (
                say
                and menu.answers_in_text
                and (text := _answer_so_far(reader, menu, tokens, self._lm))
            ):
                await say(text)

        temperature = options.temperature or 0 if self._temperature is None else self._temperature
        asked = options.max_completion_tokens or options.max_tokens or self._max_new_tokens
        limit = min(asked, self._max_new_tokens)
        job = Job(ids, seed, guide, temperature if temperature >= COLDEST else 0, limit)
        sample = await self._engine.sample(job, watch if say else None)
        return _reply(reader.read(sample.token_ids, chat), reader, menu, sample)

    def _guide(self, menu: Menu, reader: Prompt) -> Callable[[], Guide | None]:
        if not self._has_grammar:
            return lambda: None
        key = digest([str(menu.offers), menu.max_calls])
        grammars = self._grammars.pop(key, None)
        is_new = grammars is None
        grammars = grammars or ReplyGrammars(reader, self._lm.chat, self._lm.stop_ids)
        guide = partial(grammars.guide, Memory(""))
        if is_new:
            guide()  # A schema that llguidance cannot take is refused before it joins a batch.
        self._grammars[key] = grammars
        if len(self._grammars) > GRAMMARS_KEPT:
            del self._grammars[next(iter(self._grammars))]
        return guide


def _has_grammar(prompt: Prompt, lm: LanguageModel) -> bool:
    try:
        syntax_of(prompt, lm.chat, vocabulary_of(lm.chat, lm.stop_ids))
    except UserError as error:
        cause = str(error).partition("; ")[0]
        say(f"warning: {cause}; so arguments may not fit their schemas, nor calls tool_choice")
        return False
    return True


def _reply(text: str, reader: Prompt, menu: Menu, sample: Sample) -> Reply:
    try:
        message = menu.message(reader.format.parse(text))
    except ParseError:  # The context ended in the middle of it, or there is no grammar.
        message = menu.text(text)
    ending = "length" if sample.finish == "length" else "stop"
    sizes = {"prompt_tokens": len(sample.prompt_ids), "new_tokens": len(sample.token_ids)}
    reason = "tool_calls" if "tool_calls" in message else ending
    return Reply(message, reason, Usage(model_calls=1, **sizes), sample)


def _answer_so_far(reader: Prompt, menu: Menu, tokens: tuple[int, ...], lm: LanguageModel) -> str:
    """As much of the reply's content as no later token can take back."""
    form, text = reader.format, reader.read(tokens, lm.chat).rstrip("\N{REPLACEMENT CHARACTER}")
    if isinstance(form, NativeFormat):
        text = MAY_OPEN_A_CALL.split(text)[0]
    for closing in ("", "}", '"}') if isinstance(form, JsonFormat) else ("",):
        with suppress(ParseError):
            action = form.parse(text + closing)[0]
            answer = menu.before_stop(action.input) if action.tool == ANSWER else ""
            may_be_a_stop = max(map(len, menu.stops), default=1) - 1
            return answer[: max(len(answer) - may_be_a_stop, 0)]
    return ""


@dataclass(frozen=True)
class TeacherResponder:
    """It is sent the agent's own request, with only the model and the sampling changed."""

    client: Client
    temperature: float

    async def __call__(self, request: ChatRequest, view: View, seed: str, say: Say | None) -> Reply:
        body = {k: v for k, v in request.body.items() if k not in ("stream", "stream_options")}
        body |= {"model": self.client.endpoint.model, "seed": numeric_seed(seed)}
        try:
            with suppress(_FixedTemperature):
                return await self._ask(body | {"temperature": self.temperature})
            return await self._ask(body)
        except Refused as refusal:
            code = TOO_LONG if SAYS_TOO_LONG.search(str(refusal)) else None
            raise ApiError(str(refusal), code=code) from None

    async def _ask(self, body: Json) -> Reply:
        try:
            return await self.client.post("chat/completions", body, read_completion)
        except Refused as refusal:
            if "temperature" in str(refusal).lower():
                raise _FixedTemperature(str(refusal)) from None
            raise


class _FixedTemperature(Refused):
    """A reasoning model samples at its own."""


@dataclass(frozen=True)
class ScriptedResponder:
    """Answers each of an episode's requests with the next action of its demonstration."""

    scripts: Mapping[str, Demonstration]

    async def __call__(self, request: ChatRequest, view: View, seed: str, say: Say | None) -> Reply:
        episode, _, turn = seed.rpartition("/")
        script = self.scripts[episode]
        if int(turn) >= len(script.actions):
            raise EndEpisode("capped")
        message = Menu.of(request, view, max_calls=1).message([script.actions[int(turn)]])
        message |= {"weight": 0} if int(turn) in script.untaught else {}
        return Reply(message, "tool_calls" if "tool_calls" in message else "stop", Usage())

"""The loop's models behind an OpenAI-compatible server."""

import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from plangrad.config.endpoint import Endpoint
from plangrad.console import say
from plangrad.files import digest
from plangrad.lm.endpoint import Client, Outage, Refused, Reply, read_reply
from plangrad.records import Usage
from plangrad.rollout.planners.base import Choice, Stop, read_choice
from plangrad.rollout.prompts.formats import ActionFormat, Json, without_thinking
from plangrad.rollout.prompts.memory import Memory, PromptFormat
from plangrad.rollout.scheduler import Pending
from plangrad.textfile import storable

T = TypeVar("T")

TOO_LONG = re.compile(r"context (?:length|size|window)|maximum model length|prompt is too long")

_say_once = cache(say)


class Server:
    """Requests wait in threads, so a slow reply holds up its own episode alone."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.client = Client(endpoint)
        self._threads = ThreadPoolExecutor(endpoint.concurrency)
        self._limit_field = "max_tokens"

    async def post(self, path: str, body: Json, read: Callable[[Json, Usage], T]) -> T:
        try:
            return await Pending(self._threads.submit(self.client.post, path, body, read))
        except Outage as outage:
            _say_once(str(outage))
            raise Stop("outage") from outage
        except Refused as refusal:
            if TOO_LONG.search(str(refusal)):
                raise Stop("overflow") from refusal
            raise

    async def chat(self, fields: Json, max_new_tokens: int) -> Reply:
        body = {"model": self.client.endpoint.model, self._limit_field: max_new_tokens, **fields}
        try:
            return await self.post("chat/completions", body, _read_chat)
        except Refused as refusal:
            # OpenAI's newer models take only this name, which other servers may not know.
            if "max_tokens" not in body or "max_completion_tokens" not in str(refusal):
                raise
            self._limit_field = "max_completion_tokens"
            return await self.chat(fields, max_new_tokens)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.client.close()


@dataclass(frozen=True)
class ServedWriter:
    server: Server
    max_new_tokens: int

    async def write(self, prompt: str) -> tuple[str, Usage]:
        fields = {"messages": [{"role": "user", "content": prompt}], "temperature": 0}
        reply = await self.server.chat(fields, self.max_new_tokens)
        return reply.text.strip(), reply.usage


@dataclass(frozen=True)
class ChatPlanner:
    """Any chat model. It gives no token ids, so its steps have no sample."""

    server: Server
    prompt: PromptFormat[ActionFormat]
    temperature: float
    max_new_tokens: int

    async def decide(self, memory: Memory, seed: str) -> Choice:
        request = self.prompt.request(memory)
        sampling = {"temperature": self.temperature, "seed": numeric_seed(seed)}
        reply = await self.server.chat(request | sampling, self.max_new_tokens)
        # Calls are written as a local model would write them, so that one parser serves both.
        text = "\n".join([reply.text, *map(_as_written, reply.tool_calls)])
        form, cut_off = self.prompt.format, reply.finish == "length"
        return read_choice(form, text, state=digest(request), cut_off=cut_off, usage=reply.usage)


def numeric_seed(seed: str) -> int:
    return int(digest(seed), 16) % 2**31


def _read_chat(body: Json, usage: Usage) -> Reply:
    reply = read_reply(body, usage)
    functions = [
        {"name": call["function"]["name"], **call["function"]} for call in reply.tool_calls
    ]
    text = storable(without_thinking(reply.text))
    return reply._replace(text=text, tool_calls=functions)


def _as_written(function: Json) -> str:
    """The arguments come as JSON text, and stay as broken as the model left them."""
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return storable(f'{{"name": {json.dumps(function["name"])}, "arguments": {text}}}')

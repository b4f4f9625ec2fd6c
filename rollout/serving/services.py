"""What `plangrad serve` serves: a planner, with a log that takes rewards."""

from typing import Annotated

from pydantic import BaseModel, Field

from plangrad.data.logs.entries import BadRecord
from plangrad.data.logs.journal import Exchange, Journal
from plangrad.data.logs.messages import Json
from plangrad.data.logs.views import View
from plangrad.rollout.serving.app import (
    Headers,
    Outlet,
    Service,
    send_reply,
)
from plangrad.rollout.serving.reading import OwnLoop, step_of, view_of
from plangrad.rollout.serving.wire import (
    ApiError,
    ChatRequest,
    Reply,
    Responder,
    Say,
    validated,
)

EPISODE_HEADER, TASK_HEADER = "plangrad-episode", "plangrad-task"


class _Reward(BaseModel):
    id: str
    reward: Annotated[float, Field(ge=0, le=1)]


class LoggingService(Service):
    def __init__(self, journal: Journal | None) -> None:
        self._journal = journal

    def reward(self, body: Json) -> Json:
        if self._journal is None:
            return super().reward(body)
        posted = validated(_Reward, body)
        if (episode := self._journal.reward(posted.id, posted.reward)) is None:
            raise ApiError("no logged reply or episode has this id", status=404, param="id")
        return {"object": "reward", "episode": episode, "reward": posted.reward}

    def _log(
        self, key: str, request: ChatRequest, headers: Headers, view: View, reply: Reply
    ) -> None:
        if self._journal is None:
            return
        message, step = step_of(reply, request, view)
        names = headers.get(EPISODE_HEADER) or None, headers.get(TASK_HEADER) or None
        messages = [*request.messages, message]
        try:
            self._journal.add(Exchange(key, messages, view, step, reply.usage, *names))
        except BadRecord as error:
            raise ApiError(str(error), param="messages") from None


class PlannerService(LoggingService):
    def __init__(self, respond: Responder, loop: OwnLoop | None, journal: Journal | None) -> None:
        super().__init__(journal)
        self._respond, self._loop = respond, loop

    async def chat(self, request: ChatRequest, headers: Headers, out: Outlet) -> None:
        async def answer(key: str, stream: Say | None) -> Reply:
            view, seed = view_of(request, self._loop), request.options.seed
            reply = await self._respond(request, view, key if seed is None else str(seed), stream)
            self._log(key, request, headers, view, reply)
            return reply

        await send_reply(request, out, answer)

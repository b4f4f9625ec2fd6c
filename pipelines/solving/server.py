"""What `plangrad serve` puts together: a socket, a service and a log."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from plangrad import eventloop
from plangrad.config.endpoint import Endpoint
from plangrad.console import say
from plangrad.data.logs.entries import MAX_STEPS
from plangrad.data.logs.journal import Journal
from plangrad.errors import UserError, first_line
from plangrad.pipelines.jobs.settings import PROMPTING_A_REQUEST, settings_of
from plangrad.pipelines.solving.solver import open_planner
from plangrad.rollout.portable import Export
from plangrad.rollout.serving.app import Limits, Service, build_app, is_loopback, listen, run_server
from plangrad.rollout.serving.reading import OwnLoop
from plangrad.rollout.serving.services import PlannerService
from plangrad.rollout.serving.upstream import UpstreamService
from plangrad.secrets import secret

KEY, UPSTREAM_KEY = "PLANGRAD_API_KEY", "PLANGRAD_UPSTREAM_KEY"
SETTABLE = ("agent.max_new_tokens", "model.dtype", "model.max_tokens")
OF_THE_LOOP = ("agent.max_turns", "agent.patience", "agent.memory_turns")
OF_A_BASE = ("model.name", "agent.action_format", "agent.max_calls", "agent.thinking")
PUBLISH_EVERY_S = 1.0
PUBLISHING_SHARE = 0.05
"""Of the time, at most, so that a large log is written out less often."""


class Server(ExitStack):
    """The port is taken first, so that one in use shows before a model loads."""

    service: Service

    def __init__(self, host: str, port: int, max_bytes: int, max_requests: int) -> None:
        super().__init__()
        self._limits = Limits(max_bytes, max_requests, _key(KEY))
        if not (is_loopback(host) or self._limits.key):
            raise UserError(f"--host {host} is not loopback: set {KEY}, which clients must send")
        self._listener = self.enter_context(listen(host, port))
        self._host = f"[{host}]" if ":" in host else host
        self._journal: Journal | None = None

    def load(self, planner: Path | None, overrides: Sequence[str], log: Path | None) -> None:
        for key in (override.partition("=")[0] for override in overrides):
            if key not in (*SETTABLE, *(OF_THE_LOOP if planner else OF_A_BASE)):
                raise UserError(f"{key} does not apply to serving this planner")
        export = open_planner(planner, overrides)
        config, loop = export.config, own_loop(export)
        for key in OF_THE_LOOP if loop is None or not loop.has_verifier else ():
            if any(override.startswith(f"{key}=") for override in overrides):
                raise UserError(f"{key} does not apply: this planner was not trained in our loop")
        if config.agent.pattern.rpartition("+")[2] in ("plan_execute", "supervisor"):
            say(f"warning: it was trained in {config.agent.pattern}, and is served as a plain loop")

        from plangrad.lm.adapters import load_for_sampling
        from plangrad.lm.model import load_chat
        from plangrad.lm.runtime import set_up_libraries
        from plangrad.rollout.prompts.building import toolless_format
        from plangrad.rollout.serving.responders import ModelResponder

        set_up_libraries()
        if log:
            tokenizer = load_chat(export.weights.model).identity
            self._open_log(log, settings_of(config, *PROMPTING_A_REQUEST), tokenizer)
        lm = load_for_sampling(config.model.exact(), export.weights)
        prompt, limit = toolless_format(config.agent), config.agent.max_new_tokens
        self.service = PlannerService(ModelResponder(lm, prompt, limit, None), loop, self._journal)

    def relay_to(self, url: str, log: Path) -> None:
        if "@" in url or "?" in url:
            raise UserError(f"--upstream holds no credentials and no query: use {UPSTREAM_KEY}")
        try:
            url = Endpoint(url=url, model="any").url
        except ValidationError:
            raise UserError("--upstream should be like https://api.openai.com/v1") from None
        key, journal = _key(UPSTREAM_KEY), self._open_log(log, {}, None)
        # What a client sends to a server with a key of its own is that key.
        self.service = UpstreamService(url, key, journal, relays_keys=not self._limits.key)

    def run(self) -> None:
        """Until Ctrl-C or SIGTERM."""
        say(f"serving at http://{self._host}:{self._listener.getsockname()[1]}/v1")
        eventloop.run(self._serve())

    async def _serve(self) -> None:
        app = build_app(lambda request: self.service, self._limits)
        writing = self._journal and asyncio.create_task(_keep_publishing(self._journal))
        try:
            await run_server(app, self._listener)
        finally:
            if writing:
                writing.cancel()

    def _open_log(self, folder: Path, settings: dict[str, Any], tokenizer: str | None) -> Journal:
        self._journal = journal = Journal(folder, settings, tokenizer)
        self.callback(journal.close)
        return journal


async def _keep_publishing(journal: Journal) -> None:
    while True:
        started = time.monotonic()
        try:
            await eventloop.call(journal.publish)
        except (OSError, sqlite3.Error, UserError) as error:
            say(f"the log's shards cannot be written for now: {first_line(error)}")
        await asyncio.sleep(max(PUBLISH_EVERY_S, (time.monotonic() - started) / PUBLISHING_SHARE))


def _key(name: str) -> str | None:
    if (key := secret(name)) and not (key.isascii() and key.isprintable()):
        raise UserError(f"{name} holds characters that a key cannot have")
    return key


def own_loop(export: Export) -> OwnLoop | None:
    """None for a planner that has only known the prompts of another agent."""
    config, briefing = export.config, export.briefing
    is_logged = briefing is not None and briefing.is_logged
    has_others = briefing is not None and is_logged and (briefing.system or briefing.tools)
    if config.agent.program or has_others or export.system is None:
        return None
    window = briefing.memory_turns if briefing else None
    settings = config.agent
    if is_logged or window is not None:
        settings = settings.model_copy(update={"memory_turns": MAX_STEPS if is_logged else window})
    stateful = [
        t.name for t in export.tools if config.env.kind and t.name not in config.tools.enabled
    ]
    return OwnLoop(settings, export.system, export.tools, stateful, has_verifier=not is_logged)

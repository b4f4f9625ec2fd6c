"""Servers on loopback: the real command in a process of its own, or a service in this one."""

import asyncio
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import openai

from plangrad import eventloop
from plangrad.rollout.serving.app import Limits, build_app, listen, run_server
from tests.launch import ROOT


def tool(name, required=None, /, **properties):
    required = list(properties) if required is None else required
    schema = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TEXT = {"type": "string"}
CALCULATOR = tool("calculator", expression=TEXT)


def client(url, key="unused", **settings):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=120, **settings)


def ask(using, query="Is red warm?", *later, **fields):
    messages = [{"role": "user", "content": query}, *later]
    return using.chat.completions.create(model="gpt-4o", messages=messages, **fields)


@contextmanager
def command(*arguments, **variables):
    """Yields the process, which has a `url`."""
    line = [sys.executable, "-m", "plangrad", "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(
        line, cwd=ROOT, env=os.environ | variables, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            said = ""
            while "serving at" not in said and (more := process.stderr.readline()):
                said += more
            assert "serving at" in said, said
            process.url = said.split()[-1]
            yield process
        finally:
            process.terminate()


@contextmanager
def in_process(service, max_bytes=100_000, **limits):
    """Yields the base URL."""
    listener, stop = listen("127.0.0.1", 0), threading.Event()
    app = build_app(lambda request: service, Limits(max_bytes, **limits))

    async def serve():
        serving = asyncio.create_task(run_server(app, listener))
        await eventloop.call(stop.wait)
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving

    thread = threading.Thread(target=lambda: eventloop.run(serve()), daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    finally:
        stop.set()
        thread.join()

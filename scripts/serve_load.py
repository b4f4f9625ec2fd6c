"""`plangrad serve` under many clients at once.

python -m scripts.serve_load soak                 # nothing is lost or mixed up, in flat memory
python -m scripts.serve_load race runs/quickstart  # against `transformers serve`
"""

import argparse
import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

import httpx
import psutil

from plangrad.data.logs.folders import episode_folders
from plangrad.data.logs.writing import transcript
from plangrad.eval.table import markdown_table
from plangrad.lm.model import load_chat
from plangrad.pipelines.solving.server import own_loop
from plangrad.records import Episode
from plangrad.rollout.portable import read_export
from plangrad.rollout.prompts.building import posed, toolless_format
from plangrad.rollout.serving.reading import view_of
from plangrad.rollout.serving.wire import ChatRequest
from plangrad.store import read_all
from tests import tiny

T = TypeVar("T")
Json = dict[str, Any]
Post = Callable[[str, Json], Awaitable[Json]]

CHAT = "chat/completions"
OURS = ("plangrad", "serve")
PEER = ("transformers.cli.transformers", "serve", "--host=127.0.0.1", "--device=cpu")
BATCHING = ("--continuous-batching", "--cb-block-size=32", "--cb-num-blocks=1024")
PEER_SETTINGS = {
    "plain-float32": ("--dtype=float32",),
    "batching-float32": (*BATCHING, "--cb-max-batch-tokens=512", "--dtype=float32"),
    "plain-bfloat16": ("--dtype=bfloat16",),
    "batching-bfloat16": (*BATCHING, "--cb-max-batch-tokens=512", "--dtype=bfloat16"),
}
KEY = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
LOOK = {"type": "function", "function": {"name": "look", "parameters": KEY}}


class Running(NamedTuple):
    url: str
    process: psutil.Process


def family(process: psutil.Process) -> list[psutil.Process]:
    """With continuous batching, the peer's model runs in a process of its own."""
    return [*process.children(recursive=True), process]


@contextmanager
def running(*command: str) -> Iterator[Running]:
    """It ends with a kill that it cannot catch."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, offline = f"http://127.0.0.1:{port}/v1", os.environ | {"HF_HUB_OFFLINE": "1"}
    line = [sys.executable, "-m", *command, f"--port={port}"]
    with TemporaryFile() as log, subprocess.Popen(line, stdout=log, stderr=log, env=offline) as run:
        try:
            while run.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/ready", trust_env=False)  # Any reply will do.
                    break
                time.sleep(1)
            else:
                log.seek(0)
                sys.exit(log.read().decode())
            yield Running(url, psutil.Process(run.pid))
        finally:
            for part in family(psutil.Process(run.pid)) if run.poll() is None else ():
                part.kill()


def among_clients(
    url: str, clients: int, count: int, converse: Callable[[Post, int], Awaitable[T]]
) -> list[T]:
    """Each client has a connection of its own, and takes the next conversation when it is free."""
    waiting, results = iter(range(count)), dict[int, T]()

    async def client() -> None:
        async with httpx.AsyncClient(base_url=url, timeout=None, trust_env=False) as http:

            async def post(path: str, body: Json) -> Json:
                return dict((await http.post(path, json=body)).raise_for_status().json())

            for number in waiting:
                results[number] = await converse(post, number)

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return [results[number] for number in range(count)]


def soak(clients: int, requests: int) -> bool:
    """A tiny random model, so that the server's own work and memory are what shows."""
    count, memory = requests // 2, list[int]()

    async def converse(post: Post, number: int) -> tuple[str, str]:
        asked = {"tools": [LOOK], "temperature": 1, "max_tokens": 32}
        messages = [{"role": "user", "content": f"question {number}."}]
        first = await post(CHAT, asked | {"messages": messages, "tool_choice": "required"})
        call = (reply := first["choices"][0]["message"])["tool_calls"][0]
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"result {number}."}
        last = await post(
            CHAT, asked | {"messages": [*messages, reply, result], "tool_choice": "none"}
        )
        posted = await post("rewards", {"id": last["id"], "reward": number / count})
        memory.append(server.process.memory_info().rss)
        return posted["episode"], last["choices"][0]["message"]["content"]

    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        model = tiny.write_model(Path(scratch, "model"), "llama", max_position_embeddings=2048).name
        with running(*OURS, f"model.name={model}", f"--log={log}") as server:
            told = among_clients(server.url, clients, count, converse)
        (folder,) = episode_folders(log)
        stored, chat = {e.id: e for e in read_all(folder, Episode)}, load_chat(model)

    def is_own(number: int, episode: Episode, answer: str) -> bool:
        if len(episode.steps) != 2 or (sample := episode.steps[1].sample) is None:
            return False
        prompt, said = chat.decode(sample.prompt_ids), chat.decode(sample.token_ids)
        return (
            (episode.query, episode.logged_outcome) == (f"question {number}.", number / count)
            and all(f"{word} {number}." in prompt for word in ("question", "result"))
            and said.rstrip().endswith(answer)
            and episode.answer == normalize("NFC", answer)
        )

    lost = sum(key not in stored for key, _ in told)
    mixed = sum(k in stored and not is_own(n, stored[k], text) for n, (k, text) in enumerate(told))
    print(f"{2 * count} requests from {clients} clients, and then a kill")
    print(f"{len(stored)} episodes of {count}: {lost} lost, {mixed} mixed up")
    fifths = (max(memory[n * count // 5 : (n + 1) * count // 5]) / 1e6 for n in range(5))
    print(f"the server's peak MB in each fifth: {', '.join(f'{size:.0f}' for size in fifths)}")
    return len(stored) == count and not (lost or mixed)


class Timing(NamedTuple):
    seconds: float
    processor_seconds: float
    usage: list[Json]


def timed(server: Running, clients: int, bodies: Sequence[Json]) -> Timing:
    """The first request only warms the server up."""

    async def ask(post: Post, number: int) -> Json:
        return dict((await post(CHAT, bodies[number]))["usage"])

    def spent() -> float:
        return float(sum(sum(part.cpu_times()[:2]) for part in family(server.process)))

    among_clients(server.url, 1, 1, ask)
    started, before = time.monotonic(), spent()
    usage = among_clients(server.url, clients, len(bodies) - 1, lambda post, n: ask(post, n + 1))
    return Timing(time.monotonic() - started, spent() - before, usage)


def race(run: Path, clients: int, requests: int, settings: Sequence[str]) -> bool:
    """On one turn from each episode of a final evaluation. The peer gets them laid out for it."""
    export = read_export(run)
    agent, loop, merged = export.config.agent, own_loop(export), export.weights.model
    common = {"model": merged, "temperature": 0, "max_tokens": agent.max_new_tokens}

    def request(number: int, episode: Episode) -> Json:
        record = transcript(episode.model_copy(update={"tools": export.tools}), None, {})
        messages = record["messages"]
        turns = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
        return common | {
            "messages": messages[: turns[number % len(turns)]],
            "tools": record["tools"],
        }

    def laid_out(body: Json) -> Json:
        prompt, memory = posed(view_of(ChatRequest(body), loop), toolless_format(agent))
        return common | prompt.request(memory)

    evaluated = read_all(next(run.glob("eval/final-heldout-*")), Episode)
    ours = [request(*pair) for pair in enumerate(islice(evaluated, requests + 1))]
    timings = {}
    for dtype in ("float32", "bfloat16"):
        with running(*OURS, str(run), f"model.dtype={dtype}") as server:
            timings[f"plangrad serve, {dtype}"] = timed(server, clients, ours)
    for name in settings:
        with running(*PEER, merged, *PEER_SETTINGS[name]) as server:
            timings[f"transformers serve, {name}"] = timed(server, clients, [*map(laid_out, ours)])
    own = next(iter(timings.values()))
    rows = [
        [
            name,
            *(
                str(sum(u[kind] for u in found.usage))
                for kind in ("prompt_tokens", "completion_tokens")
            ),
            f"{found.seconds:.1f}",
            f"{found.processor_seconds:.1f}",
            f"{found.processor_seconds / own.processor_seconds:.1f}",
        ]
        for name, found in timings.items()
    ]
    print(f"{len(own.usage)} requests from {clients} clients")
    head = ["server", "prompt tokens", "new tokens", "seconds", "processor seconds", "ratio"]
    print(markdown_table([head, *rows]))
    return len({row[1] for row in rows}) == 1


def main() -> None:
    parser = argparse.ArgumentParser(description="Load plangrad serve.")
    parser.add_argument("--clients", type=int, default=64)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("soak").add_argument("--requests", type=int, default=2000)
    racing = modes.add_parser("race")
    racing.add_argument("run", type=Path, help="a finished run of our own loop")
    racing.add_argument("--requests", type=int, default=64)
    racing.add_argument("--peer", nargs="*", choices=PEER_SETTINGS, default=list(PEER_SETTINGS))
    given = parser.parse_args()
    if given.mode == "soak":
        sys.exit(not soak(given.clients, given.requests))
    if not race(given.run, given.clients, given.requests, given.peer):
        sys.exit("the servers did not run the same prompts")


if __name__ == "__main__":
    main()

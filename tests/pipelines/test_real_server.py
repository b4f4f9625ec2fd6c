"""The planner and the judge against `transformers serve`, a real OpenAI-compatible server."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest

from plangrad.config import ScoreConfig
from plangrad.lm.chat import Chat, Message
from plangrad.records import Episode, Sample, Score
from plangrad.reward.judge import StepCase
from plangrad.store import read_all
from tests import tiny
from tests.agents import lesson, write_taught
from tests.episodes import facts

QUERY = "Is red warm?"


def write_planner_and_judge(folder):
    """One tiny model that makes a sum and answers, and says yes when asked whether that helped."""
    steps, chat = lesson(QUERY, "yes").steps, Chat(tiny.tokenizer())
    rubric = Message("user", StepCase.of(QUERY, steps[0]).prompt(ScoreConfig()))
    verdict = Sample.given(chat.encode([rubric]), chat.encode_reply("yes"))
    return write_taught(folder, [*(step.sample for step in steps), verdict], updates=50)


@pytest.fixture
def endpoint(tmp_path):
    model = write_planner_and_judge(tmp_path / "served")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "server.log"
    with log.open("w") as file:
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        server = subprocess.Popen(command, stdout=file, stderr=file, env=offline)
    try:
        deadline = time.monotonic() + 300
        while True:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/health", trust_env=False)
                break
            time.sleep(0.2)
        yield json.dumps({"url": f"{url}/v1", "model": model, "concurrency": 1})
    finally:
        server.kill()
        server.wait()


def test_a_served_planner_collects_and_a_served_judge_scores(cli, tmp_path, endpoint):
    settings = [f"collect.teacher={endpoint}", f"score.judge={endpoint}", "collect.temperature=0.1"]
    settings += ["warmstart.demonstrations=null", "collect.tasks=1", "collect.group_size=2"]
    for stage in ("collect", "score", "train"):
        cli(stage, *settings, "train.algorithm=rft")
    folder = tmp_path / "run/round-1"
    episodes = list(read_all(folder / "episodes", Episode))
    assert [(episode.answer, episode.usage.model_calls) for episode in episodes] == [("yes", 2)] * 2
    for score in read_all(folder / "scores", Score):
        assert (score.correct, score.steps[0].source, score.steps[0].quality) == (True, "judge", 1)
    assert facts(folder / "episodes")["tokenizer"] is None
    assert facts(folder / "train")["updates"] > 0

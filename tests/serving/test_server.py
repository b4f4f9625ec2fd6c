"""The guards of the server, its batching, its log, and its record of an upstream."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import openai
import pytest

from plangrad import eventloop
from plangrad.config import AgentConfig
from plangrad.data.logs.journal import Journal
from plangrad.lm.sampler import Sampler
from plangrad.records import Episode, Usage
from plangrad.rollout.prompts.building import toolless_format
from plangrad.rollout.serving.engine import Engine, Job
from plangrad.rollout.serving.responders import ModelResponder
from plangrad.rollout.serving.services import PlannerService
from plangrad.rollout.serving.upstream import UpstreamService
from plangrad.rollout.serving.wire import Reply
from plangrad.store import read_all, read_shard, shards
from tests import servers
from tests.logs import result, says, user
from tests.serving.harness import CALCULATOR, ask, client, command, in_process


async def echo(request, view, seed, say):
    return Reply(says(f"re: {request.messages[-1].text}"), "stop", Usage())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_without_a_key_no_web_page_is_served_and_with_one_nobody_else():
    with in_process(PlannerService(echo, None, None)) as url:
        cases = [{}, {"origin": "http://localhost:3000"}, {"host": "a.example"}, {"origin": "null"}]
        statuses = [httpx.get(f"{url}/models", headers=case).status_code for case in cases]
        assert statuses == [200, 200, 403, 403]
    with in_process(PlannerService(echo, None, None), key="sesame") as url:
        assert ask(client(url, "sesame"), "hi").choices[0].message.content == "re: hi"
        with pytest.raises(openai.AuthenticationError):
            ask(client(url, "sesam"))
        assert httpx.post(f"{url}/rewards", json={}).status_code == 401


def test_a_request_past_a_limit_is_refused_while_others_wait():
    arrived, release = [], threading.Event()

    async def slow(*arguments):
        arrived.append(1)
        await eventloop.call(release.wait)
        return await echo(*arguments)

    with in_process(PlannerService(slow, None, None), 500, max_requests=2) as url:
        using, route = client(url), f"{url}/chat/completions"
        assert httpx.post(route, content=b" " * 501).status_code == 413
        assert httpx.post(route, content=iter([b" " * 300] * 2)).status_code == 413
        assert "not JSON" in httpx.post(route, content=b"\xff{").json()["error"]["message"]
        with ThreadPoolExecutor(2) as pool:
            waiting = [pool.submit(ask, using) for _ in range(2)]
            wait_until(lambda: len(arrived) == 2)
            with pytest.raises(openai.RateLimitError):
                ask(using)
            release.set()
        assert all(future.result().choices for future in waiting)
        assert ask(using).choices


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_hangs_up_frees_its_work(babbler, monkeypatch, streamed):
    cancelled, cancel = [], Sampler.cancel
    monkeypatch.setattr(Sampler, "cancel", lambda *a: cancelled.append(cancel(*a)))
    monkeypatch.setattr(Sampler, "step", lambda self: time.sleep(0.01) or [])
    respond = ModelResponder(babbler, toolless_format(AgentConfig()), 8, None)
    with in_process(PlannerService(respond, None, None), max_requests=1) as url:
        with pytest.raises(openai.APITimeoutError):
            ask(client(url), stream=streamed, timeout=1)
        wait_until(lambda: cancelled)
        monkeypatch.undo()
        assert ask(client(url)).choices


def test_a_request_joins_a_batch_in_flight_and_a_bad_one_spoils_no_other(babbler):
    def job(first, temperature=1.0):
        return Job((first, 9, 8), str(first), lambda: None, temperature, 30)

    async def alone(wanted):
        return (await Engine(babbler).sample(wanted)).token_ids

    async def together():
        engine, late, early = Engine(babbler), [], job(5)

        async def watch(tokens):
            if not late:
                late.extend(asyncio.ensure_future(engine.sample(j)) for j in (job(6, 0), short))
            if short.outcome and len(late) == 2:
                late.append(asyncio.ensure_future(engine.sample(job(10**6))))

        short = Job((7,), "", lambda: None, 0.5, 2)
        first = await engine.sample(early, watch)
        return first, *await asyncio.gather(*late, return_exceptions=True)

    first, second, _, bad = eventloop.run(together())
    assert isinstance(bad, IndexError)
    assert first.token_ids == eventloop.run(alone(job(5)))
    assert second.token_ids == eventloop.run(alone(job(6, 0)))


@contextmanager
def logging(folder):
    with (
        closing(Journal(folder, {}, None)) as journal,
        in_process(PlannerService(echo, None, journal)) as url,
    ):
        yield client(url)


def reward(using, key, value):
    return using.post("/rewards", body={"id": key, "reward": value}, cast_to=object)


def summary(folder):
    found = sorted(read_all(folder, Episode), key=lambda episode: episode.id)
    return [([s.taught for s in e.steps if s.action], e.logged_outcome) for e in found]


def test_a_conversation_goes_on_and_is_rewarded_after_a_restart(tmp_path):
    again = says("re: a"), user("b")
    with logging(tmp_path) as using:
        first = ask(using, "a")
    with logging(tmp_path) as using:
        ask(using, "a", *again)
        ask(using, "a", *again)  # A second branch has the first turn only to look at.
        reward(using, first.id, 0.25)
        with pytest.raises(openai.NotFoundError):
            reward(using, "other", 1)
        with pytest.raises(openai.BadRequestError, match="less than or equal to 1"):
            reward(using, first.id, 5)
    assert summary(tmp_path) == [([True, True], 0.25), ([False, True], None)]


def test_twin_conversations_each_keep_their_own_reward(tmp_path):
    with logging(tmp_path) as using:
        _, stays = ask(using, "a"), ask(using, "a")
        goes_on = ask(using, "a", says("re: a"), user("b"))
        reward(using, goes_on.id, 1)
        reward(using, stays.id, 0)
    assert sorted(summary(tmp_path)) == [([True], 0), ([True, True], 1)]


def test_a_named_episode_holds_requests_that_share_no_history(tmp_path):
    with logging(tmp_path) as using:
        for query in "ab":
            ask(using, query, extra_headers={"Plangrad-Episode": "mine"})
        reward(using, "mine", 1)
    (episode,) = read_all(tmp_path, Episode)
    assert [step.request.get("query") for step in episode.steps] == [None, "b"]
    assert episode.logged_outcome == 1


def test_attempts_at_a_task_lie_side_by_side_however_far_apart_they_came(tmp_path, monkeypatch):
    monkeypatch.setattr("plangrad.data.logs.journal.SHARD_TASKS", 2)
    with logging(tmp_path) as using:
        for query in "abcabc":
            ask(using, query)
    found = ["".join(e.query for e in read_shard(path, Episode)) for path in shards(tmp_path)]
    assert found in (["aabb", "cc"], ["bbaa", "cc"])


def events(*deltas):
    chunks = [{"id": "up-1", "choices": [{"index": 0, **delta}]} for delta in deltas]
    lines = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
    text = "".join(f"data: {line}\n\n" for line in lines)
    return servers.Response(text, headers={"Content-Type": "text/event-stream"})


def part(**call):
    return {"delta": {"tool_calls": [{"index": 0, **call}]}}


def test_an_upstreams_traffic_is_recorded_and_each_key_reaches_only_its_own_server(tmp_path):
    ours, theirs = "our-key-123456", "their-key-123456"
    script = [
        events(
            part(id="call_0", function={"name": "calculator", "arguments": '{"expres'}),
            part(function={"arguments": 'sion": "1\u2028+1"}'}),
            {"delta": {}, "finish_reason": "tool_calls"},
        ),
        servers.completion("2"),
        servers.status(401, f"bad key {theirs}"),
        servers.completion("a cat"),
    ]
    keys = {"PLANGRAD_API_KEY": ours, "PLANGRAD_UPSTREAM_KEY": theirs}
    with (
        servers.serve(*script) as upstream,
        command("--upstream", f"{upstream.url}/v1", "--log", tmp_path, **keys) as server,
    ):
        using = client(server.url, ours)
        chunks = list(ask(using, "Sum?", tools=[CALCULATOR], stream=True))
        pieces = [c.choices[0].delta.tool_calls[0].function.arguments for c in chunks[:2]]
        call = {"id": "call_0", "function": {"name": "calculator", "arguments": "".join(pieces)}}
        history = {"role": "assistant", "tool_calls": [call]}, result("call_0", "2")
        assert ask(using, "Sum?", *history, tools=[CALCULATOR]).choices[0].message.content == "2"
        reward(using, "up-1", 1)
        with pytest.raises(openai.AuthenticationError, match=r"bad key \[hidden\]"):
            ask(using)
        assert ask(using, [{"type": "image_url"}]).choices[0].message.content == "a cat"
        server.terminate()
        said = server.stderr.read()
        assert server.wait() == 0
    assert "not logged" in said
    assert {request.headers["authorization"] for request in upstream.requests} == {
        f"Bearer {theirs}"
    }
    (episode,) = read_all(tmp_path, Episode)
    assert (episode.steps[0].calls[0].input, episode.answer) == ("1\u2028+1", "2")
    assert episode.logged_outcome == 1
    written = said.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"key-123456" not in written


@pytest.mark.parametrize(("own_key", "sent"), [(None, "Bearer mine"), ("mine", None)])
def test_a_clients_key_goes_upstream_only_if_it_is_not_ours(tmp_path, own_key, sent):
    with servers.serve() as upstream, closing(Journal(tmp_path, {}, None)) as journal:
        upstream.script = [servers.Response(status=307, headers={"Location": f"{upstream.url}/x"})]
        service = UpstreamService(f"{upstream.url}/v1", None, journal, relays_keys=not own_key)
        with (
            in_process(service, key=own_key) as url,
            pytest.raises(openai.InternalServerError, match="redirects"),
        ):
            ask(client(url, "mine"))
    assert [request.headers.get("authorization") for request in upstream.requests] == [sent]

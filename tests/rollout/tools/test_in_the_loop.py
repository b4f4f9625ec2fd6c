"""The tools as the agent and the stages use them."""

import json
import logging
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from plangrad.config import Config
from plangrad.config.loader import load_config
from plangrad.lm.chat import Chat
from plangrad.pipelines.commands.cli import main
from plangrad.records import Action, Demonstration, Episode, Score
from plangrad.rollout.factory import AgentFactory
from plangrad.rollout.toolbox import build_executor
from plangrad.store import read_all
from plangrad.train.imitation import IGNORED, masked_sequences
from tests import tiny
from tests.launch import ROOT
from tests.rollout.tools.services import KEY, PARIS, asked, open_meteo, serpapi, settings, wikipedia
from tests.servers import BROKEN_JSON, Response, serve

EXAMPLE = ROOT / "examples/custom_tool"


def lesson(tool, *inputs, query="Is red warm?", answer="yes"):
    actions = [{"tool": tool, "input": text} for text in inputs]
    return {"query": query, "actions": [*actions, {"tool": "answer", "input": answer}]}


def play(executor, *lessons, config=None):
    world = AgentFactory(config or Config(), executor)
    return world, world.replay([Demonstration.model_validate(item) for item in lessons])


def turns(episodes):
    return [[(step.text, step.calls) for step in episode.steps] for episode in episodes]


def failing(share, reply):
    """A service that fails that share of its requests, in all the usual ways."""
    draw, failures = random.Random(0), [Response("", 429), Response("", 503), BROKEN_JSON]

    def respond(request):
        respond.failed += (fails := draw.random() < share)
        return draw.choice(failures) if fails else reply(asked(request))

    respond.failed = 0
    return respond


def test_a_misspelt_city_reaches_the_next_prompt_and_the_corrected_call_succeeds(tools):
    with serve(open_meteo) as server:
        world, (episode,) = play(
            tools(**settings("weather", server)), lesson("weather", "Pariss", "Paris")
        )
    chat = Chat(tiny.tokenizer())
    prompts = [chat.decode(step.sample.prompt_ids) for step in world.tokenised(episode, chat).steps]
    assert "Error: no city is named 'Pariss'; check the spelling" in prompts[1]
    assert PARIS in prompts[2] and episode.ending == "answered"


def test_bad_calls_become_observations_and_the_episode_is_kept(tools):
    twice = json.dumps(json.dumps({"expression": "1"}))
    item = lesson("calculator", '{"expression": "1+', "1+1", twice, "2+2")
    item["actions"].insert(-1, Action(tool="browse", input="x"))
    _, (episode,) = play(tools(enabled=["calculator"]), item)
    oks = [call.result.ok for step in episode.steps for call in step.calls]
    assert oks == [False, True, False, True, False] and episode.answer == "yes"


def test_200_distinct_searches_all_get_their_own_result_when_30_percent_fail(tools, tmp_path):
    lessons = [lesson("search", f"q{n}") for n in range(200)]
    service = failing(0.3, lambda query: wikipedia(f"On {query['gsrsearch']}."))
    with serve(service) as server:
        live = settings("wikipedia", server) | {"cache": tmp_path, "retries": 20}
        _, episodes = play(tools(**live), *lessons)
        assert service.failed > 50 and len(server.requests) == 200 + service.failed
        assert play(tools(**live), *lessons)[1] == episodes
        assert len(server.requests) == 200 + service.failed
    for n, episode in enumerate(episodes):
        assert f"On q{n}." in episode.steps[0].calls[0].result.output


def write_imitator(folder, config, lessons, updates):
    """A tiny model with all its weights trained on `lessons`: an adapter cannot teach it words."""
    name, chat = tiny.write_model(folder, "llama").name, Chat(tiny.tokenizer())
    with closing(build_executor(config.tools)) as executor:
        world, episodes = play(executor, *lessons, config=config)
    rows = [
        masked_sequences([step.sample for step in world.tokenised(episode, chat).steps])[0]
        for episode in episodes
    ]
    batch = {
        key: pad_sequence([torch.tensor(row[key]) for row in rows], True, pad)
        for key, pad in (("input_ids", tiny.EOS), ("labels", IGNORED))
    }
    model = AutoModelForCausalLM.from_pretrained(folder).eval()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(updates):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return name


@pytest.fixture(scope="module")
def search_recipe(tmp_path_factory):
    """A planner that searches for one of eight words, and 25 tasks."""
    folder = tmp_path_factory.mktemp("searcher")
    corpus = tiny.write_jsonl(folder / "corpus.jsonl", [{"title": "A", "text": "Nothing."}])
    config = Config(tools={"enabled": ["search"], "corpus": corpus})
    model = write_imitator(folder / "model", config, [lesson("search", c) for c in "abcdefgh"], 50)
    tasks = [{"id": f"t{n}", "query": "Is red warm?", "answers": ["yes"]} for n in range(25)]
    recipe = {
        "shard_tasks": 10,
        "model": {"name": model},
        "tasks": {"train": tiny.write_jsonl(folder / "tasks.jsonl", tasks)},
        "tools": {"enabled": ["search"]},
        "agent": {"max_turns": 1, "max_new_tokens": 16},
        "score": {"judge": None},
        "track": {"wandb": False},
    }
    (folder / "recipe.json").write_text(json.dumps(recipe))
    return str(folder / "recipe.json")


@pytest.fixture
def searcher(search_recipe, tmp_path):
    def run(command, *overrides, out="run"):
        places = [f"out={tmp_path / out}", f"tools.cache={tmp_path / 'cache'}"]
        assert main([command, search_recipe, *places, *overrides]) == 0

    return run


def test_a_collection_survives_a_failing_service_and_a_second_asks_it_nothing(searcher, tmp_path):
    service = failing(0.3, lambda query: wikipedia(query["gsrsearch"]))
    with serve(service) as server:
        live = ["tools.search_from=wikipedia", f"tools.wikipedia_url={server.url}"]
        searcher("collect", *live, "tools.retries=20")
        server.requests.clear()
        searcher("collect", *live, out="again")
        assert service.failed and not server.requests

        server.script = [
            lambda r: Response("", 503) if asked(r)["gsrsearch"] == "a" else wikipedia()
        ]
        searcher("collect", *live, "tools.replay_only=true", out="replayed")
        assert not server.requests
        searcher("collect", *live, "tools.cache=null", "tools.retries=0", out="down")

    first, again, replayed, down = (
        list(read_all(tmp_path / name / "round-1/episodes", Episode))
        for name in ("run", "again", "replayed", "down")
    )
    assert len(first) == len({episode.id for episode in first}) == 200
    assert turns(first) == turns(again) == turns(replayed)
    assert "outage" not in {episode.ending for episode in first}
    assert [episode.id for episode in down] == [episode.id for episode in first]

    searcher("score", *live, out="down")
    scores = {s.episode_id: s for s in read_all(tmp_path / "down/round-1/scores", Score)}
    cut_off = [scores[episode.id] for episode in down if episode.ending == "outage"]
    assert {(score.status, score.total) for score in cut_off} == {("outage", None)}


def test_a_key_that_a_service_echoes_is_written_nowhere(
    searcher, tmp_path, monkeypatch, caplog, capsys
):
    def echo(request):
        said = f"{KEY} in {request.path}"
        if asked(request)["q"] in "abcd":
            return Response({"error": f"Invalid key {said}"}, 401, {"X-Request": request.path})
        return serpapi(said)

    home = tmp_path / "home"
    home.mkdir()
    (home / ".env").write_text(f"SERPAPI_API_KEY={KEY}\n")
    monkeypatch.chdir(home)
    monkeypatch.delenv("SERPAPI_API_KEY", raising=False)
    monkeypatch.setenv("WANDB_MODE", "offline")
    caplog.set_level(logging.DEBUG)
    with serve(echo) as server, serve(wikipedia("x")) as spare:
        urls = [f"tools.serpapi_url={server.url}", f"tools.wikipedia_url={spare.url}"]
        chain = "tools.search_from=[serpapi, wikipedia]"
        for command in ("collect", "score"):
            searcher(command, chain, *urls, "collect.tasks=3", "track.wandb=true")
    said = "".join(capsys.readouterr())
    assert asked(server.requests[0])["api_key"] == KEY

    (home / ".env").unlink()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".wandb", ".parquet", ".jsonl"} <= {path.suffix for path in files}
    episodes = str(list(read_all(tmp_path / "run/round-1/episodes", Episode)))
    cache = "".join(path.read_text() for path in (tmp_path / "cache").rglob("*.json"))
    for text in (said, caplog.text, episodes, cache):
        assert "[hidden]" in text and KEY[-10:] not in text
    assert not [path for path in files if KEY[-10:].encode() in path.read_bytes()]


def test_the_example_trains(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    monkeypatch.chdir(tmp_path)
    call = '{"item":"hooks","store":"north"}'
    query = "What is the north store's stock of hooks?"
    guesses = [lesson("stock", call, query=query, answer=guess) for guess in ("64", "117")]
    model = write_imitator(tmp_path / "model", load_config("warehouse.yaml"), guesses, 70)
    overrides = [
        f"model.name={model}",
        "collect.tasks=10",
        "agent.max_new_tokens=48",
        "warmstart={epochs: 1, learning_rate: 1e-5}",
        "eval.limit=2",
        "track.wandb=false",
    ]
    assert main(["run", "warehouse.yaml", *overrides]) == 0
    episodes = list(read_all(Path("runs/warehouse/round-1/episodes"), Episode))
    assert len({episode.task.id for episode in episodes}) == 10
    calls = [call for episode in episodes for step in episode.steps for call in step.calls]
    assert any(call.tool == "stock" and call.result.ok for call in calls)
    before, after = (
        next(Path("runs/warehouse", name, "adapter").glob("*.safetensors")).read_bytes()
        for name in ("warmstart", "final")
    )
    assert before != after

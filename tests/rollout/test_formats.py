import contextlib
import json
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangrad.errors import UserError
from plangrad.lm.chat import Chat
from plangrad.records import Action, Demonstration, Usage
from plangrad.rollout.planners.base import read_choice
from plangrad.rollout.prompts.actions import ParseError
from tests import tiny
from tests.agents import QUERY, TOOL_TEMPLATE, Search, act, converse, world
from tests.servers import completion

FORMATS = {
    (name, calls): world(action_format=name, max_calls=calls).prompt.format
    for name in ("line", "json", "native")
    for calls in (1, 2)
}
PIECES = [
    *(
        "{",
        "}",
        "[",
        "]",
        ",",
        '"',
        "\n",
        " ",
        "```",
        "json",
        "x",
        '"\\ud800"',
        '"name":',
        '"tool":',
    ),
    *('{"tool": "search", "input": "x"}', '{"name": "search", "arguments": {"query": "x"}}'),
    *("TOOL: search", "\nTOOL:", "\nINPUT: x", "\nRESULT:", "\nTOOL: answer", "<tool_call>"),
]
seeded = settings(derandomize=True, max_examples=300, deadline=None)
formats = st.sampled_from(list(FORMATS.values()))
replies = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
words = st.text("abc 12é(){}'", min_size=1).map(lambda text: f"a{text}z")


def parsed(action_format, text):
    with contextlib.suppress(ParseError):
        return [(action.tool, action.input) for action in action_format.parse(text)]


def calling(*functions):
    calls = [{"id": "x", "function": {"name": n, "arguments": a}} for n, a in functions]
    return completion(None, finish="tool_calls", tool_calls=calls)


@seeded
@given(formats, st.lists(st.tuples(st.sampled_from(["search", "web"]), words), min_size=1))
def test_written_calls_parse_back(action_format, calls):
    actions = [Action(tool=tool, input=text) for tool, text in calls]
    assert parsed(action_format, action_format.write(actions)) == calls[: action_format.max_calls]


@seeded
@given(formats, replies, replies)
def test_sampling_stops_early_only_when_the_rest_could_not_matter(action_format, start, rest):
    whole = parsed(action_format, start + rest)
    assert "\ud800" not in str(whole).encode().decode("unicode_escape")
    if action_format.early_finish(start):
        assert whole == parsed(action_format, start)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("json", '```json\n{"tool": "Answer", "input": 4}\n```', [("answer", "4")]),
        ("json", '{"tool": "search", "input": {"query": "é"}}', [("search", '{"query": "é"}')]),
        ("json", '[{"tool": "a", "input": "b"}, {"tool": "answer", "input": "c"}]', [("a", "b")]),
        ("json", '{"tool": "search", "input": "Pe', None),
        ("json", '{"tool": "answer"}', None),
        ("json", "[" * 100_000, None),
        ("native", '{"name": "search", "parameters": {"query": "x"}}', [("search", "x")]),
        ("native", '<tool_call>{"name": "escalate"}</tool_call>', [("escalate", "")]),
        ("native", '<tool_call>\n{"name": "search", "argu', None),
        ("native", " Lima. ", [("answer", "Lima.")]),
        ("native", '<think>{"name": "search"}?</think>Lima', [("answer", "Lima")]),
        ("native", "", None),
        ("native", 'It is {"name": "Ada"}', [("answer", 'It is {"name": "Ada"}')]),
        ("json", '{"tool": " "}', None),
        ("line", "TOOL: a\nINPUT: b\nRESULT: c\nTOOL: d\nINPUT: e", [("a", "b")]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_replies_as_models_write_them(name, text, expected):
    assert parsed(FORMATS[name, 2], text) == expected


@pytest.mark.parametrize("name", ["line", "json", "native"])
def test_the_calls_of_one_turn_run_at_the_same_time(name):
    both_started = threading.Barrier(2, timeout=4)

    class Meet(Search):
        name = "meet"

        def __call__(self, text):
            both_started.wait()
            return f"met {text}"

    write = FORMATS[name, 2].write
    calls = write([Action(tool="meet", input=text) for text in "ab"])
    answer = write([Action(tool="answer", input="4")])
    if name == "native":
        calls = calling(("meet", '{"query": "a"}'), ("meet", '{"query": "b"}'))
    episode, prompts = converse(calls, answer, tools=[Meet()], action_format=name, max_calls=2)
    assert "\n".join(message["content"] for message in prompts[1][3:]) == "met a\nmet b"
    assert (len(episode.steps), episode.answer) == (2, "4")


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (("search", '{"query": "Pe'), "broken or cut off"),
        (("search", json.dumps('{"query": "Peru"}')), "not a string that holds one"),
        (("web", "{}"), "unknown tool"),
    ],
)
def test_a_bad_native_call_becomes_an_observation(function, error):
    episode, prompts = converse(calling(function), "4", action_format="native")
    assert error in prompts[1][-1]["content"]
    assert episode.answer == "4"


def test_a_teachers_native_calls_teach_a_student_in_any_format():
    call = calling(("search", '{"query": "two<|end|>"}'))
    episode, prompts = converse(call, "4", action_format="native")
    assert prompts[1][2]["tool_calls"][0]["id"] == prompts[1][3]["tool_call_id"]
    chat = Chat(tiny.tokenizer(TOOL_TEMPLATE))
    first, _ = world().tokenised(episode, chat).steps
    assert chat.decode(first.sample.token_ids) == act("search", "two< |end|>")

    native = world(action_format="native")
    first, second = (step.sample for step in native.tokenised(episode, chat).steps)
    assert '"name": "calculator"' in chat.decode(first.prompt_ids)
    assert chat.decode(first.prompt_ids).endswith(f"user\n{QUERY}\nassistant\n")
    assert parsed(native.prompt.format, chat.decode(first.token_ids)) == [("search", "two< |end|>")]
    seen = first.prompt_ids + first.token_ids
    assert second.prompt_ids[: len(seen)] == seen
    assert second.prompt_ids.count(tiny.END) == 4
    assert second.token_ids == chat.encode_reply("4")


@pytest.mark.parametrize(
    "template", [None, tiny.TEMPLATE, TOOL_TEMPLATE.replace("call.function | tojson", "call.id")]
)
def test_a_template_without_json_tool_calls_is_refused(template):
    episode, _ = converse(act("answer", "4"))
    with pytest.raises(UserError, match=r"set agent\.action_format to json or line"):
        world(action_format="native").tokenised(episode, Chat(tiny.tokenizer(template)))


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3", "llama3_1"])
def test_native_calls_under_published_templates(family):
    package = Path(find_spec("trl").origin).parent
    words = tiny.tokenizer((package / f"chat_templates/{family}.jinja").read_text())
    words.add_special_tokens({"additional_special_tokens": ["<|im_end|>", "<|eot_id|>"]})
    chat, native = Chat(words), world(action_format="native")
    actions = Action(tool="search", input="two"), Action(tool="answer", input="4")
    (episode,) = native.replay([Demonstration(query=QUERY, actions=actions)])
    samples = [step.sample for step in native.tokenised(episode, chat).steps]
    replies = [native.prompt.format.parse(chat.decode(sample.token_ids)) for sample in samples]
    assert replies == [[action] for action in actions]
    assert "Found two." in chat.decode(samples[1].prompt_ids)
    assert words.decode(samples[0].token_ids[-1]) in ("<|im_end|>", "<|eot_id|>")


def test_a_server_that_runs_on_past_a_whole_action_is_not_too_long():
    def action(text):
        return read_choice(
            FORMATS["line", 1], text, state="", cut_off=True, usage=Usage()
        ).step.action

    assert action("TOOL: a\nINPUT: b\nRESULT: made up").input == "b"
    assert action("TOOL: a\nINPUT: b b b") is None

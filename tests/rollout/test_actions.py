import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plangrad.records import Action
from plangrad.rollout.prompts.actions import ParseError, early_finish, format_action, parse_action

seeded = settings(derandomize=True, max_examples=300, deadline=None)
PIECES = ["TOOL:", "INPUT:", "REASONING:", "USER:", "**", "\n", " ", "search", "x", "TO", "`", ":"]
replies = st.lists(st.sampled_from(PIECES), max_size=10)
line = st.text('abc 123(){}*:"', min_size=1).map(str.strip).filter(lambda s: s and s[0] != "*")


def parsed(text):
    with contextlib.suppress(ParseError):
        return parse_action(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TOOL: search\nINPUT: Peru", ("search", "Peru", "")),
        ("\n**Tool:** `Search`\r\n**Input:** Peru\r\n", ("search", "Peru", "")),
        ("TOOL: search\nREASONING: to\nknow\nINPUT: Peru", ("search", "Peru", "to\nknow")),
        ("REASONING: why\nTOOL: search\nINPUT: Peru", ("search", "Peru", "why")),
        ("TOOL: python\nINPUT: if 1:\n  input: int = 2", ("python", "if 1:\n  input: int = 2", "")),
        ("TOOL: search\nINPUT: a\nTOOL: answer\nINPUT: b", ("search", "a", "")),
        ("TOOL: escalate", ("escalate", "", "")),
    ],
)
def test_replies_parse(text, expected):
    action = parse_action(text)
    assert (action.tool, action.input, action.reasoning) == expected


@pytest.mark.parametrize(
    "text",
    ["", "Paris", "INPUT: 3", "TOOL:", "TOOL: search", "TOOL: answer\nINPUT:", '{"tool": "se'],
)
def test_no_default_action_is_substituted(text):
    with pytest.raises(ParseError):
        parse_action(text)


@seeded
@given(st.sampled_from(["search", "answer"]), line, st.one_of(st.just(""), line))
def test_a_formatted_action_parses_back(tool, text, reasoning):
    action = Action(tool=tool, input=text, reasoning=reasoning)
    assert parse_action(format_action(action)) == action


@seeded
@given(replies, replies)
def test_sampling_stops_early_only_when_the_rest_could_not_matter(start, rest):
    if early_finish("".join(start)):
        assert parsed("".join(start + rest)) == parsed("".join(start))

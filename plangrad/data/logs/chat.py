"""Episodes from the records of a JSON log, whatever their format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TextIO
from unicodedata import normalize

from plangrad.data.logs import react
from plangrad.data.logs.entries import BadRecord, LogEntry, LogPlace, Rejected, logged_episode
from plangrad.data.logs.formats.atif import read_atif
from plangrad.data.logs.formats.exchanges import read_exchange
from plangrad.data.logs.formats.lookalikes import check_for_lookalikes
from plangrad.data.logs.formats.requests import Requests
from plangrad.data.logs.formats.schemas import read_tools
from plangrad.data.logs.formats.spans import Traces, TraceSpan, read_spans, read_trace
from plangrad.data.logs.formats.written import read_written
from plangrad.data.logs.json_records import json_records
from plangrad.data.logs.keys import Keys, OffScale
from plangrad.data.logs.messages import Conversation, Json, Message
from plangrad.data.logs.steps import Dialogue
from plangrad.data.tasks import query_id
from plangrad.errors import first_line
from plangrad.manifest import FORMAT_VERSION, READABLE_VERSIONS
from plangrad.records import PLANNER, USER, Episode, Step, Task, ToolSchema

NOTES = "plangrad"
"""The key under which our own transcripts keep what messages cannot hold."""


def read_chat(stream: TextIO, keys: Keys) -> Iterator[LogEntry | Rejected]:
    with closing(Traces()) as traces, closing(Requests()) as requests:
        for found in json_records(stream):
            if isinstance(found, Rejected):
                yield found
                continue
            for place, record in _unwrapped(*found):
                read = partial(_of_record, place, record, keys, traces, requests)
                yield from _entries(place, read)
        for place, request in requests:
            yield from _entries(place, partial(_episodes, [request], keys))
        for place, spans in traces:
            yield from _entries(place, partial(_of_trace, spans, keys))


def _unwrapped(place: LogPlace, record: Any) -> list[tuple[LogPlace, Any]]:
    """τ²-bench keeps all the conversations of a run in one record."""
    if isinstance(record, dict) and isinstance(inner := record.get("simulations"), list):
        return [
            (LogPlace("simulation", number), item) for number, item in enumerate(inner, start=1)
        ]
    return [(place, record)]


def _entries(place: LogPlace, read: Callable[[], list[Episode]]) -> list[LogEntry] | list[Rejected]:
    try:
        return [LogEntry(place, episode) for episode in read()]
    except OffScale as error:
        raise OffScale(f"{place}: {error}") from None
    except BadRecord as error:
        return [Rejected(place, str(error))]
    except KeyError as error:
        return [Rejected(place, f"no key {str(error)[:40]}, which its format needs")]
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
        return [Rejected(place, f"a field does not have its format's type ({first_line(error)})")]


def _of_record(
    place: LogPlace, record: Any, keys: Keys, traces: Traces, requests: Requests
) -> list[Episode]:
    """Nothing yet, where the record may be one piece of a conversation."""
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict):
        raise BadRecord("a record is an object with messages, or a list of messages")
    if record.get(NOTES):
        return [_of_transcript(record, keys)]
    if not keys.messages and (spans := read_spans(record)) is not None:
        traces.add(place, spans)
        return []
    conversation = read_atif(record) or read_exchange(record, keys.messages)
    if conversation.is_request:
        requests.add(place, conversation, keys.task_of(record), keys.outcome_of(record))
        return []
    return [_episode(conversation, keys)]


def _of_trace(spans: list[TraceSpan], keys: Keys) -> list[Episode]:
    return _episodes(read_trace(spans), keys)


def _episodes(conversations: list[Conversation], keys: Keys) -> list[Episode]:
    return [_episode(conversation, keys) for conversation in conversations]


def dialogue_of(
    messages: Sequence[Message],
    tools: Sequence[ToolSchema],
    *,
    plain_text: bool,
    check: Callable[[list[Message]], None] = lambda messages: None,
) -> Dialogue:
    """The one way from messages to steps, for a log and for a request to our server."""
    # Split accents look the same, and would part one task in two.
    read = [
        replace(item, text=normalize("NFC", item.text), thought=normalize("NFC", item.thought))
        for item in messages
    ]
    if not plain_text:
        check(read := read_written(read))
    dialogue = Dialogue(tools)
    dialogue.read(read)
    return dialogue


def _episode(conversation: Conversation, keys: Keys) -> Episode:
    messages, tools, beside, _ = conversation
    dialogue = dialogue_of(
        messages, read_tools(tools), plain_text=keys.plain_text, check=check_for_lookalikes
    )
    if not any(step.actor == PLANNER for step in dialogue.steps):
        raise BadRecord("no assistant message after the user's")
    outcome = keys.outcome_of(beside)
    if outcome is None:
        outcome = react.stated_outcome(dialogue.verdict, keys.reward_scale)
    episode = _assembled(dialogue, beside, keys, outcome)
    if dialogue.has_finished and episode.ending == "capped":
        return episode.model_copy(update={"ending": "answered"})
    return episode


def plain_episode(record: Json, keys: Keys) -> Episode:
    """What the messages of a transcript say, word for word, without its notes."""
    messages, tools, *_ = read_exchange(record, keys.messages)
    dialogue = Dialogue(read_tools(tools), is_transcript=True)
    dialogue.read(messages)
    return _assembled(dialogue, record, keys, None)


def _assembled(dialogue: Dialogue, beside: Json, keys: Keys, outcome: float | None) -> Episode:
    golds = keys.golds_of(beside)
    query = dialogue.query or ""
    task = Task(
        id=keys.task_of(beside) or task_id(query, dialogue.steps, sorted(golds) or dialogue.system),
        query=query,
        answers=golds,
        unanswerable=beside.get("unanswerable") is True,
    )
    return logged_episode(
        task,
        dialogue.steps,
        system="\n\n".join(dialogue.system) or None,
        logged_outcome=outcome,
        tools=dialogue.tools,
        argument_names=dialogue.argument_names,
    )


def task_id(query: str, steps: Sequence[Step], wanted: Sequence[str]) -> str:
    """Equal where the agent was asked just the same.

    `wanted` is the golds, or with none the system prompt, which may be what asks.
    """
    last = max((at for at, step in enumerate(steps) if step.actor == PLANNER), default=0)
    asked = [query, *(step.text for step in steps[:last] if step.actor == USER)]
    return query_id("\0".join([*asked, *wanted]))


def _of_transcript(record: Json, keys: Keys) -> Episode:
    """Its `reward` is a return under some weights, which scoring redoes unless a flag names it."""
    notes = record[NOTES]
    found = notes.get("format_version") if isinstance(notes, dict) else None
    if found not in READABLE_VERSIONS:
        raise BadRecord(f"format version {str(found)[:20]}; this plangrad reads {FORMAT_VERSION}")
    episode = plain_episode(record, keys)
    named = {"logged_outcome": keys.outcome_of(record)} if keys.reward else {}
    try:
        pairs = zip(episode.steps, notes["steps"], strict=True)
        steps = [dict(step) | note for step, note in pairs if note is not None]
        task = dict(episode.task) | notes["task"]
        task |= {"id": episode.task.id} if keys.task else {}
        task |= {"answers": episode.task.answers} if keys.gold else {}
        amended = Episode(
            **dict(episode) | notes["episode"] | named | {"task": task, "steps": steps}
        )
        amended.model_dump_json()  # Half a surrogate pair gets this far.
    except (KeyError, TypeError, ValueError):
        raise BadRecord(f"its messages no longer fit the notes under `{NOTES}`") from None
    return amended

"""The layouts of SQuAD, HotpotQA, MuSiQue, TAT-QA and MAWPS, told by the shape of a record."""

import re
from typing import Any
from urllib.parse import unquote

from plangrad.data.row import Column, Row, column_name
from plangrad.records import Document, Task

TITLE = ("title",)
CONTEXT = ("context",)
PARAGRAPHS = ("paragraphs",)
QUESTION = ("question",)
QUESTIONS = ("questions", "qa_pairs")
NUMBERS = ("numbers",)
QAS = ("qas",)
SUPPORTING_FACTS = ("supporting_facts",)
PARAGRAPH_TEXT = ("paragraph_text",)

_BETWEEN_TOKENS = re.compile(r" (?=(?:[.,?!;:%]|n't|'s)(?: |$))")


def questions(record: Row) -> list[Row]:
    """A row for each question of a record. Most records are one question."""
    if paragraphs := _squad_paragraphs(record):
        return [
            question.replaced([("title", record.value(TITLE)), ("context", page.value(CONTEXT))])
            for page in paragraphs
            for question in page.children(QAS)
        ]
    if (asked := record.children(QUESTIONS)) and all(row.has(QUESTION) for row in asked):
        shared = _with_report_as_body(record).replaced([], without=(*QUESTIONS, "id"))
        return [Row(row.place, shared.given).replaced(row.given) for row in asked]
    return [_with_numbers_filled_in(record)]


def corpus_columns(row: Row) -> Column:
    """The columns in which a question brings pages to search, which are no part of its query."""
    if _is_squad(row):
        return TITLE + CONTEXT
    if _is_hotpot(row):
        return CONTEXT + SUPPORTING_FACTS
    return PARAGRAPHS if _musique_paragraphs(row) else ()


def is_mawps(record: Row) -> bool:
    question = record.value(QUESTION)
    return isinstance(record.value(NUMBERS), str) and "number0" in str(question)


def _with_report_as_body(record: Row) -> Row:
    """TAT-QA asks about a table and the paragraphs around it."""
    table = record.value(("table.table",))
    if not isinstance(table, list) or not all(map(_are_sentences, table)):
        return record
    texts = [paragraph.text(("text",)) for paragraph in record.children(PARAGRAPHS)]
    body = "\n\n".join([*texts, "\n".join(" | ".join(cells) for cells in table)])
    return record.replaced([("body", body)], without=("table", *PARAGRAPHS))


def _with_numbers_filled_in(row: Row) -> Row:
    """MAWPS and ASDiv are passed around as tokens, with `number0` for each value."""
    if not is_mawps(row):
        return row
    listed = row.text(NUMBERS).split()
    values = {f"number{n}": value.removesuffix(".0") for n, value in enumerate(listed)}

    def as_typed(text: str) -> str:
        filled = re.sub(r"\bnumber\d+\b", lambda name: values.get(name[0], name[0]), text)
        return _BETWEEN_TOKENS.sub("", filled)

    texts = [(header, as_typed(cell)) for header, cell in row.given if type(cell) is str]
    return row.replaced([cell for cell in texts if column_name(cell[0]) != "numbers"], NUMBERS)


def task_details(row: Row, task: Task) -> dict[str, Any]:
    """The fields of a task that its layout gives under other names."""
    if _is_squad(row):
        article = _article(row)
        details: dict[str, Any] = {"template": article, "evidence": (article,)}
        # The Hub's SQuAD 2.0 marks an unanswerable question by these two empty lists alone.
        details["unanswerable"] = row.value(("answers",)) == {"text": [], "answer_start": []}
    elif _is_hotpot(row):
        titles = tuple(
            dict.fromkeys(title for title, _ in _pairs(row, SUPPORTING_FACTS, "sent_id"))
        )
        details = {"evidence": titles, "family": row.text(("type",))}
    elif paragraphs := _musique_paragraphs(row):
        supporting = (item.text(TITLE) for item in paragraphs if item.flag(("is_supporting",)))
        hops = re.match(r"\dhop", task.id)
        details = {
            "evidence": tuple(dict.fromkeys(supporting)),
            "family": hops and hops[0],
            "unanswerable": row.has(("answerable",)) and not row.flag(("answerable",)),
        }
    else:
        return {}
    unset = Task(id="", query="")
    return {k: v for k, v in details.items() if v and getattr(task, k) == getattr(unset, k)}


def documents(record: Row) -> list[Document]:
    """The passages that come with a record's questions. Empty for a record of no such layout."""
    if _is_hotpot(record):
        pages = [(t, _joined(record, text)) for t, text in _pairs(record, CONTEXT, "sentences")]
    elif paragraphs := _squad_paragraphs(record):
        pages = [(_article(record), item.required_text(CONTEXT)) for item in paragraphs]
    elif _is_squad(record):
        pages = [(_article(record), record.required_text(CONTEXT))]
    elif paragraphs := _musique_paragraphs(record):
        pages = [(item.text(TITLE), item.text(PARAGRAPH_TEXT)) for item in paragraphs]
    else:
        return []
    return [Document(title=title, text=text) for title, text in pages if text]


def titled_sentences(record: Row) -> list[Document]:
    """One object from each title to its sentences, as HotpotQA's corpora are passed around."""
    if not all(_are_sentences(value) for _, value in record.given):
        return []
    return [
        Document(title=record.as_text(title, TITLE), text=_joined(record, sentences))
        for title, sentences in record.given
    ]


def _squad_paragraphs(record: Row) -> list[Row]:
    return [row for row in record.children(PARAGRAPHS) or [record] if row.has(QAS)]


def _is_squad(row: Row) -> bool:
    named = all(row.has((name,)) for name in ("title", "question", "answers"))
    return named and isinstance(row.value(CONTEXT), str)


def _article(row: Row) -> str:
    return unquote(row.text(TITLE)).replace("_", " ") or "Untitled"


def _is_hotpot(row: Row) -> bool:
    return row.has(SUPPORTING_FACTS) and isinstance(row.value(CONTEXT), list | dict)


def _musique_paragraphs(row: Row) -> list[Row]:
    return [item for item in row.children(PARAGRAPHS) if item.has(PARAGRAPH_TEXT)]


def _pairs(row: Row, column: tuple[str], second: str) -> list[tuple[str, object]]:
    """HotpotQA's own files have a list of pairs, and the Hub a pair of lists."""
    value: Any = row.value(column) or []
    try:
        if isinstance(value, dict):
            value = zip(value["title"], value[second], strict=True)
        return [(row.as_text(title, TITLE), item) for title, item in value]
    except (KeyError, TypeError, ValueError):
        raise row.place.error(f"'{column[0]}' must pair each title with its {second}") from None


def _are_sentences(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _joined(row: Row, sentences: Any) -> str:
    if not _are_sentences(sentences):
        raise row.place.error("'context' must pair each title with its sentences")
    return row.as_text(" ".join(filter(None, map(str.strip, sentences))), CONTEXT)

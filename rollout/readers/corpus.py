"""The documents that the agent searches and reads."""

from pathlib import Path

from plangrad.records import Document
from plangrad.rollout.readers.formats import read_rows

TEXT = ("text", "content", "contents", "context", "body", "passage", "document", "page_content")
TITLE = ("title", "name", "heading")
SUMMARY = ("summary",)


def read_corpus(path: Path) -> list[Document]:
    return [
        Document(
            title=row.text(TITLE) or f"Document {number}",
            text=row.required_text(TEXT),
            summary=row.text(SUMMARY) or None,
        )
        for number, row in enumerate(read_rows(path, [TEXT, TITLE, SUMMARY]), start=1)
    ]

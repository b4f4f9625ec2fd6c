"""A local collection of pages, indexed sentence by sentence with BM25."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from plangrad.errors import UserError
from plangrad.records import Document
from plangrad.rollout.tools.text import passages, terms

PAGE_WEIGHT = 1.0
"""A sentence often says "it" for a subject that its neighbours name, so its page counts too."""


class Passage(NamedTuple):
    title: str
    text: str


class Corpus:
    """Read-only once built, and so safe to share between threads."""

    def __init__(self, documents: Sequence[Document]) -> None:
        from bm25s.stopwords import STOPWORDS_EN_PLUS

        self.pages: dict[str, Document] = dict(
            zip(_unique_titles(documents), documents, strict=True)
        )
        """By the title that search shows."""
        self._stop_words = frozenset(STOPWORDS_EN_PLUS)
        self._passages: list[Passage] = []
        self._page_of_passage: list[int] = []

        passage_terms, page_terms = [], []
        for number, (title, page) in enumerate(self.pages.items()):
            title_terms = terms(page.title, self._stop_words)
            page_terms.append(title_terms.copy())
            for text in passages(page.summary or page.text):
                text_terms = terms(text, self._stop_words)
                self._passages.append(Passage(title, text))
                self._page_of_passage.append(number)
                passage_terms.append(title_terms + text_terms)
                page_terms[-1] += text_terms
        if not any(passage_terms):
            raise UserError("the corpus has no text to search")
        self._passage_index = _bm25(passage_terms)
        self._page_index = _bm25(page_terms)

    def search(self, query: str, hits: int) -> list[Passage]:
        """The best passages that share a term with the query. Ties go to the earlier one."""
        query_terms = list(dict.fromkeys(terms(query, self._stop_words)))
        if not query_terms:
            return []
        own_scores = self._passage_index.get_scores(query_terms)
        page_scores = self._page_index.get_scores(query_terms)[self._page_of_passage]
        (matches,) = own_scores.nonzero()
        scores = (own_scores + PAGE_WEIGHT * page_scores)[matches]
        return [self._passages[i] for i in matches[(-scores).argsort(kind="stable")[:hits]]]


def _bm25(texts: list[list[str]]) -> Any:
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG on import.
    index = bm25s.BM25(k1=0.9, b=0.4)  # For short texts: repeats and length say little.
    index.index(texts, show_progress=False)
    return index


def _unique_titles(documents: Sequence[Document]) -> Iterator[str]:
    """`Title`, `Title (2)`, …, passing over any number that is some document's own title."""
    titles = [" ".join(document.title.split()) or "Untitled" for document in documents]
    taken, copies = set(titles), Counter[str]()
    for title in titles:
        copies[title] += 1
        while copies[title] > 1 and f"{title} ({copies[title]})" in taken:
            copies[title] += 1
        yield title if copies[title] == 1 else f"{title} ({copies[title]})"

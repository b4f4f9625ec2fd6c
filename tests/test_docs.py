"""Links between the pages lead somewhere, and the tutorials show the examples as they are."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, at in enumerate(parsed) if at.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline))
    assert [link for link in links if "://" not in link and not resolves(link, page)] == []


@pytest.mark.parametrize(
    ("tutorial", "example"),
    [("tools", "custom_tool"), ("environment", "shop"), ("agent", "directory")],
)
def test_a_tutorial_quotes_its_example(tutorial, example):
    files = [path for path in (ROOT / "examples" / example).iterdir() if path.is_file()]
    texts = [path.read_text(encoding="utf-8") for path in files]
    page = tokens(ROOT / f"docs/tutorials/{tutorial}.md")
    quoted = [token.content for token in page if token.info in ("python", "yaml", "json", "csv")]
    assert len(quoted) >= 3
    assert [block for block in quoted if not any(block in text for text in texts)] == []

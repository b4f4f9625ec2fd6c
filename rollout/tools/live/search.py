"""Search on the web: SerpAPI, Wikipedia, and a chain of back ends that stand in for each other."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from plangrad.config import ToolsConfig
from plangrad.errors import UserError
from plangrad.rollout.tools.base import ToolOutage
from plangrad.rollout.tools.live.service import Json, Service
from plangrad.rollout.tools.search import Search
from plangrad.secrets import redact, secret

SERPAPI_KEY = "SERPAPI_API_KEY"
WIKIPEDIA_MAX_EXTRACTS = 20
WIKIPEDIA_MAX_QUERY_CHARS = 300
WIKIPEDIA_AT_ONCE = 3
SHORTEST_TEXT = 80


class Hit(NamedTuple):
    title: str
    text: str
    url: str


class Chain:
    name, description, parameter = Search.name, Search.description, Search.parameter

    def __init__(self, back_ends: Sequence[Callable[[str], str]]) -> None:
        self._back_ends = back_ends

    def __call__(self, text: str) -> str:
        """Nothing found is an answer only if every back end gave it."""
        outages = []
        for back_end in self._back_ends:
            try:
                if found := back_end(text):
                    return found
            except ToolOutage as outage:
                outages.append(str(outage))
        if outages:
            raise ToolOutage("; ".join(outages))
        return ""

    def close(self) -> None:
        for back_end in self._back_ends:
            if hasattr(back_end, "close"):
                back_end.close()


class SerpApi:
    def __init__(self, config: ToolsConfig) -> None:
        self._key = secret(SERPAPI_KEY) or ""
        if not (self._key or config.replay_only):
            raise UserError(f"serpapi: {SERPAPI_KEY} is set neither in the environment nor in .env")
        self._config = config
        url = f"{config.serpapi_url}/search.json"
        self._service = Service("SerpAPI", url, timeout_s=config.timeout_s, retries=config.retries)
        self.close = self._service.close

    def __call__(self, query: str) -> str:
        return self._service.get({"engine": "google", "q": query, "api_key": self._key}, self._read)

    def _read(self, reply: Json) -> str:
        # Finding nothing also comes with an `error`: only the status tells it from a failure.
        status = reply.get("search_metadata", {}).get("status")
        if status != "Success" and "organic_results" not in reply:
            raise ToolOutage(str(reply.get("error") or f"the search's status is {status}"))
        box = reply.get("answer_box")
        answers = [box] if isinstance(box, dict) and _serpapi_text(box) else []
        hits = [
            Hit(item.get("title", "Answer"), _serpapi_text(item), item.get("link", ""))
            for item in [*answers, *reply.get("organic_results", [])]
        ]
        return _lines(hits, self._config)


def _serpapi_text(item: Json) -> str:
    return str(item.get("answer") or item.get("result") or item.get("snippet") or "")


class Wikipedia:
    def __init__(self, config: ToolsConfig) -> None:
        self._config = config
        self._service = Service(
            "Wikipedia",
            f"{config.wikipedia_url}/w/api.php",
            timeout_s=config.timeout_s,
            retries=config.retries,
            at_once=WIKIPEDIA_AT_ONCE,
        )
        self.close = self._service.close

    def __call__(self, query: str) -> str:
        count = min(self._config.search_hits, WIKIPEDIA_MAX_EXTRACTS)
        request: dict[str, str | float] = {
            "action": "query",
            "format": "json",
            "formatversion": 2,
            "generator": "search",
            "gsrsearch": query[:WIKIPEDIA_MAX_QUERY_CHARS],
            "gsrlimit": count,
            "prop": "extracts|info",
            "explaintext": 1,
            "exintro": 1,
            "exlimit": count,
            "inprop": "url",
        }
        return self._service.get(request, self._read)

    def _read(self, reply: Json) -> str:
        if "error" in reply:  # It reports being busy, too, with status 200.
            raise ToolOutage(f"{reply['error']['code']}: {reply['error'].get('info')}")
        if not reply.keys() & {"query", "batchcomplete"}:
            raise ValueError("no answer to a query")
        # Pages come in the order of their ids. `index` is their rank.
        pages = sorted(reply.get("query", {}).get("pages", []), key=lambda p: p.get("index", 0))
        hits = [Hit(p["title"], p.get("extract", ""), p.get("fullurl", "")) for p in pages]
        return _lines(hits, self._config)


def _lines(hits: Sequence[Hit], config: ToolsConfig) -> str:
    """Each hit gets its share of the output, so that a long one does not push out the rest."""
    hits = hits[: config.search_hits]
    lines = []
    for title, text, url in hits:
        room = config.max_output_chars // len(hits) - len(f"[{title}]  {url}\n")
        text, room = " ".join(redact(text).split()), max(room, SHORTEST_TEXT)
        shown = text if len(text) <= room else text[: room - 1] + "…"
        lines.append(" ".join(f"[{title}] {shown} {url}".split()))
    return "\n".join(lines)

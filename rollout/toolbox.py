"""The built-in tools, set up from the config."""

from collections.abc import Callable
from functools import cache

from plangrad.config import ToolsConfig
from plangrad.errors import UserError
from plangrad.rollout.executor import Executor
from plangrad.rollout.readers import read_corpus
from plangrad.rollout.tools.base import TextTool
from plangrad.rollout.tools.calculator import Calculator
from plangrad.rollout.tools.corpus import Corpus
from plangrad.rollout.tools.python import Python
from plangrad.rollout.tools.scrape import Scrape
from plangrad.rollout.tools.search import Search


def build_executor(config: ToolsConfig) -> Executor:
    @cache
    def corpus() -> Corpus:
        documents = read_corpus(config.corpus)
        try:
            return Corpus(documents)
        except UserError as error:
            raise UserError(f"{config.corpus}: {error}") from error

    builders: dict[str, Callable[[], TextTool]] = {
        "search": lambda: Search(corpus(), config.search_hits),
        "scrape": lambda: Scrape(corpus()),
        "calculator": Calculator,
        "python": lambda: Python(config.timeout_s),
    }
    tools = [builders[name]() for name in dict.fromkeys(config.enabled)]
    return Executor(tools, timeout_s=config.timeout_s, max_output_chars=config.max_output_chars)

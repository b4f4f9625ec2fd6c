"""The prompts of a stored episode, as text."""

from contextlib import closing
from pathlib import Path
from typing import Any

from plangrad.config import Config
from plangrad.eval.replay import prompt_decoder
from plangrad.eval.runs import Run
from plangrad.records import Episode


def prompts_of(episode: Episode, run: Run, folder: Path) -> list[str] | None:
    """One for each step. None if they are stored as ids of a tokenizer that is not here."""
    if episode.is_logged or episode.lacks_ids:
        return _as_training_builds_them(episode, run)
    if decode := prompt_decoder(run, folder):
        return [decode(step.sample.prompt_ids) if step.sample else "" for step in episode.steps]
    return None


def _as_training_builds_them(episode: Episode, run: Run) -> list[str]:
    """An import on its own has no model, and so no chat template: its messages are shown."""
    from plangrad.lm.model import load_chat
    from plangrad.rollout.environments import offered_tools
    from plangrad.rollout.prompts.building import prompt_format, situations
    from plangrad.rollout.toolbox import build_executor

    config = run.parsed_config() if run.config else Config()
    with closing(build_executor(config.tools)) as executor:
        tools = offered_tools(config.env, executor)
    known = list(situations(episode, prompt_format(config.agent, tools)))
    if not run.config:
        return [_as_lines(step[0].request(step[1])) if step else "" for step in known]
    chat = load_chat(config.model.name)
    return [step[0].render(step[1], chat) if step else "" for step in known]


def _as_lines(request: dict[str, Any]) -> str:
    return "\n".join(f"[{item['role']}] {item['content']}" for item in request["messages"])

"""Our reward as one of the `reward_funcs` of TRL's `GRPOTrainer`."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from plangrad.config import ModelConfig, ScoreConfig
from plangrad.errors import UserError
from plangrad.records import ANSWER, ESCALATE, Action, Episode, Step, Task, ToolCall, ToolResult
from plangrad.reward.grading.gold import final_answer
from plangrad.reward.judge import load_judge
from plangrad.reward.scoring import score_episodes

GOLD_COLUMNS = ("answers", "answer", "gold", "solution")

Messages = Sequence[Mapping[str, Any]]


def reward_function(**settings: Any) -> Callable[..., list[float | None]]:
    """`settings` are the `score.*` keys. An episode that cannot be scored gets None."""
    config = ScoreConfig(**settings)
    judge = load_judge(config.judge, ModelConfig(), rubrics=config) if config.judge else None

    def plangrad_reward(
        prompts: Sequence[str | Messages], completions: Sequence[str | Messages], **columns: Any
    ) -> list[float | None]:
        nothing = [None] * len(prompts)
        golds = next((columns[name] for name in GOLD_COLUMNS if name in columns), nothing)
        if golds is nothing and not (judge or config.custom):
            raise UserError(f"the data set needs one of the columns {', '.join(GOLD_COLUMNS)}")
        rows = zip(prompts, golds, columns.get("unanswerable", nothing), strict=True)
        tasks = [_task(str(number), *row) for number, row in enumerate(rows)]
        episodes = [_episode(*pair) for pair in zip(tasks, completions, strict=True)]
        return [score.total for score in score_episodes(episodes, judge, config)]

    return plangrad_reward


def _task(name: str, prompt: str | Messages, gold: Any, unanswerable: bool | None) -> Task:
    if not isinstance(prompt, str):
        prompt = _text([message for message in prompt if message["role"] == "user"][-1])
    if isinstance(gold, Mapping):  # SQuAD keeps offsets beside the text.
        gold = gold.get("text")
    aliases = gold if isinstance(gold, list | tuple) else [] if gold is None else [gold]
    answers = tuple(filter(None, (final_answer(str(alias)) for alias in aliases)))
    return Task(id=name, query=prompt, answers=answers, unanswerable=bool(unanswerable))


def _episode(task: Task, completion: str | Messages) -> Episode:
    if isinstance(completion, str):
        completion = [{"role": "assistant", "content": completion}]
    steps = tuple(_steps(completion))
    last = steps[-1].action if steps else None
    if last and last.tool == ANSWER:
        return Episode(id=task.id, task=task, steps=steps, answer=last.input, ending="answered")
    ending: Any = "escalated" if last and last.tool == ESCALATE else "forced"
    return Episode(id=task.id, task=task, steps=steps, answer="", ending=ending)


def _steps(messages: Messages) -> Iterator[Step]:
    for place, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        actions = [Action(tool=item["name"], input=_arguments(item)) for item in functions]
        results = [m for m in messages[place + 1 : place + 1 + len(actions)] if m["role"] == "tool"]
        calls = tuple(
            ToolCall(tool=action.tool, input=action.input, result=_result(_text(result)))
            for action, result in zip(actions, results, strict=False)
        )
        action = actions[0] if actions else Action(tool=ANSWER, input=_text(message))
        yield Step(state=str(place), text=_text(message), action=action, calls=calls)
        if action.tool == ESCALATE:
            return


def _arguments(function: Mapping[str, Any]) -> str:
    arguments = function.get("arguments") or ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _result(text: str) -> ToolResult:
    failed = text.startswith("{'error':")  # TRL's words for a tool that raised.
    return ToolResult(ok=False, error=text) if failed else ToolResult(ok=True, output=text)


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)

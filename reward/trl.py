"""Our reward as one of the `reward_funcs` of TRL's `GRPOTrainer`."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from plangrad.config import ModelConfig, ScoreConfig
from plangrad.errors import UserError
from plangrad.records import ANSWER, ESCALATE, Action, Episode, Step, Task, ToolCall, ToolResult
from plangrad.reward.grading.choices import picks
from plangrad.reward.grading.gold import final_answer
from plangrad.reward.grading.thoughts import after_thoughts
from plangrad.reward.judge import load_judge
from plangrad.reward.scoring import score_episodes

GOLD_COLUMNS = (
    *("answers", "answer", "gold", "final_answer", "ground_truth", "reward_model"),
    *("answerKey", "target", "solution"),
)
INSIDE_A_GOLD = ("text", "ground_truth", "target", "value", "answer", "aliases")
OPTION_COLUMNS = ("options", "choices")
PARTS = "parts"
FROM_THE_TRAINER = ("completion_ids", "environments")
"""TRL passes these beside the data set's columns."""

Messages = Sequence[Mapping[str, Any]]


def reward_function(**settings: Any) -> Callable[..., list[float | None]]:
    """`settings` are the `score.*` keys. An episode that cannot be scored gets None."""
    config = ScoreConfig(**settings | ScoreConfig(**settings).judge_defaults)
    judge = load_judge(config.judge, ModelConfig(), config=config) if config.judge else None
    needs_no_gold = config.judges_answers or config.custom or config.grader

    def plangrad_reward(
        prompts: Sequence[str | Messages], completions: Sequence[str | Messages], **columns: Any
    ) -> list[float | None]:
        if not (columns.keys() & {*GOLD_COLUMNS, PARTS} or needs_no_gold):
            raise UserError(f"the data set needs one of the columns {', '.join(GOLD_COLUMNS)}")
        data = {
            name: values
            for name, values in columns.items()
            if name not in FROM_THE_TRAINER and isinstance(values, Sequence)
        }
        tasks = [
            _task(str(number), prompt, {name: values[number] for name, values in data.items()})
            for number, prompt in enumerate(prompts)
        ]
        episodes = [_episode(*pair) for pair in zip(tasks, completions, strict=True)]
        return [score.total for score in score_episodes(episodes, judge, config)]

    return plangrad_reward


def _task(name: str, prompt: str | Messages, row: dict[str, Any]) -> Task:
    if not isinstance(prompt, str):
        prompt = _text([message for message in prompt if message["role"] == "user"][-1])
    gold = next((row.pop(column) for column in GOLD_COLUMNS if row.get(column) is not None), None)
    listed = next((row.pop(column) for column in OPTION_COLUMNS if row.get(column)), None)
    options = _options(listed)
    golds = [_option(value, options) if options else str(value) for value in _values(gold)]
    parts = tuple(map(str, _values(row.pop(PARTS, None))))
    return Task(
        id=name,
        query=prompt,
        answers=tuple(filter(None, map(final_answer, golds or [", ".join(parts)]))),
        options=options,
        parts=parts,
        unanswerable=bool(row.pop("unanswerable", None)),
        info=row,
    )


def _values(cell: Any) -> list[Any]:
    """SQuAD keeps offsets beside its texts, and verl a style beside its ground truth."""
    if isinstance(cell, Mapping):
        return [value for key in INSIDE_A_GOLD for value in _values(cell.get(key))]
    if isinstance(cell, list | tuple):
        return [value for item in cell for value in _values(item)]
    return [] if cell is None else [cell]


def _options(cell: Any) -> tuple[str, ...]:
    """From a list, ARC's labels and texts, or a mapping by letter."""
    if isinstance(cell, Mapping):
        cell = cell.get("text") or [text for text in cell.values() if text is not None]
    texts = [str(text) for text in _values(cell)] if isinstance(cell, list | tuple) else []
    labels = [re.match(rf"\(?{ascii_uppercase[n % 26]}[.):] *", t) for n, t in enumerate(texts)]
    if all(labels):
        return tuple(label.string[label.end() :] for label in labels if label)
    return tuple(texts)


def _option(gold: Any, options: Sequence[str]) -> str:
    """The text of the option that a gold names by its place from 0, its letter or its text."""
    if type(gold) is int and 0 <= gold < len(options):
        return options[gold]
    named = {option for option in options if picks(str(gold), [option], options)}
    if len(named) != 1:
        raise UserError(f"the gold answer {gold!r} is not one of the options {list(options)}")
    return named.pop()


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
        reply = after_thoughts(_text(message))
        action = actions[0] if actions else Action(tool=ANSWER, input=reply)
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

"""Hand-sized records for tests of scoring and learning."""

import json

from safetensors.torch import load_file

from plangrad.records import Action, Episode, Step, Task, ToolCall, ToolResult
from plangrad.train.trajectories import Decision, Trajectory
from tests.tiny import sample


def call(text="2+2", output="4", **result):
    result = ToolResult(**{"ok": True, "output": output} | result)
    calls = (ToolCall(tool="calculator", input=text, result=result),)
    return Step(state="s", text=text, action=Action(tool="calculator", input=text), calls=calls)


def episode(*steps, answer="42", ending="answered", name="e", **task):
    last = Action(tool="escalate" if ending == "escalated" else "answer", input=answer)
    return Episode(
        id=name,
        task=Task(**{"id": name, "query": "What is it?", "answers": ("42",)} | task),
        steps=(*steps, Step(state="end", text=answer, action=last)),
        answer=answer,
        ending=ending,
    )


def trajectory(total, states="a", rewards=None, values=None, lengths=None):
    """`states` has a letter for each step."""
    zeros = [0.0] * len(states)
    columns = zip(
        states, rewards or zeros, values or zeros, lengths or [1] * len(states), strict=True
    )
    steps = tuple(
        Decision(state=state, reward=reward, value=value, sample=sample([ord(state)], [5] * length))
        for state, reward, value, length in columns
    )
    return Trajectory(total=total, correct=total > 0, steps=steps)


def weights(folder):
    return load_file(folder / "adapter" / "adapter_model.safetensors")


def distance(first, second):
    """The largest difference between the adapters in two output folders."""
    left, right = weights(first), weights(second)
    return max(float((left[key] - right[key]).abs().max()) for key in left)


def facts(folder):
    return json.loads((folder / "manifest.json").read_text())["facts"]


def logged(out, key):
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [row[key] for row in rows if key in row]

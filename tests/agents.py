"""Agents whose models are scripted servers, so that a test decides what each of them says."""

from contextlib import closing

from plangrad.config import Config
from plangrad.records import Task
from plangrad.rollout.agent import play
from plangrad.rollout.environment import Environment
from plangrad.rollout.executor import Executor
from plangrad.rollout.tools.calculator import Calculator
from tests.servers import completion, serve

QUERY = "What is 2+2?"
TOOL_TEMPLATE = (
    "<s>{% for tool in tools or [] %}{{ tool.function | tojson }}\n{% endfor %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>"
    "{% endfor %}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


class Search:
    name, description, parameter = "search", "look it up", "query"

    def __call__(self, text):
        return f"Found {text}."


def world(*tools, **agent):
    executor = Executor([Search(), Calculator(), *tools], timeout_s=5, max_output_chars=1000)
    return Environment(Config.model_validate({"agent": agent}), executor)


def act(tool, text=""):
    return f"TOOL: {tool}\nINPUT: {text}"


def converse(*replies, tools=(), frozen=(), endpoint=None, **agent):
    """An episode, and the messages of each request. The keys in `frozen` name the same server."""
    script = [completion(reply) if isinstance(reply, str) else reply for reply in replies]
    with serve(*script) as server:
        model = server.endpoint(**endpoint or {})
        with closing(world(*tools, **agent, **dict.fromkeys(frozen, model))) as environment:
            agent = environment.teacher_agent(model, temperature=1)
            (episode,) = play(agent, {"e": Task(id="t", query=QUERY, answers=("SECRET",))})
    assert not any(b"SECRET" in request.body for request in server.requests)
    return episode, [request.json["messages"] for request in server.requests]


def trace(episode):
    """Who acted at each step, in which role, and what they chose."""
    return [
        " ".join(
            [
                step.actor,
                step.loop.role if step.loop else "-",
                step.action.tool if step.action else "-",
            ]
        )
        for step in episode.steps
    ]

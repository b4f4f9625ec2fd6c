"""What the agent knows while it works on a query, and the prompt that shows it."""

from dataclasses import dataclass, field

from plangrad.config import AgentConfig
from plangrad.lm.chat import Message
from plangrad.records import ANSWER, ESCALATE, USER, Step
from plangrad.rollout.actions import format_action, quote_markers
from plangrad.rollout.executor import Executor

FORCE_ANSWER = "No turns left: answer now."


@dataclass(eq=False)
class Memory:
    """It holds the query and never the task, so nothing in the loop can see a gold answer."""

    query: str
    steps: list[Step] = field(default_factory=list)
    must_answer: bool = False


def observation(step: Step) -> str:
    lines = [f"Error: {step.parse_error}"] if step.parse_error else []
    for call in step.calls:
        result = call.result
        lines.append((result.output or "No results.") if result.ok else f"Error: {result.error}")
    if step.verdict and step.verdict.feedback:
        lines.append(step.verdict.feedback)
    return quote_markers("\n".join(lines))


@dataclass(frozen=True)
class PromptFormat:
    system: str
    memory_turns: int

    def messages(self, memory: Memory) -> list[Message]:
        messages = [Message("system", self.system), Message("user", quote_markers(memory.query))]
        for step in memory.steps[-self.memory_turns :]:
            if step.actor == USER:
                # What the planner said last got no observation: this is its reply.
                messages[-1] = Message(
                    "user", f"{messages[-1].content}\n{quote_markers(step.text)}".strip()
                )
                continue
            reply = format_action(step.action) if step.action else step.text
            messages += [Message("assistant", reply), Message("user", observation(step))]
        if memory.must_answer:
            messages[-1] = Message("user", f"{messages[-1].content}\n{FORCE_ANSWER}")
        return messages


def prompt_format(config: AgentConfig, executor: Executor) -> PromptFormat:
    lines = [
        config.instructions,
        *(f"{name}: {tool.description}" for name, tool in executor.tools.items()),
        f"{ANSWER}: give the final answer",
        f"{ESCALATE}: if you cannot know",
        "Reply only with:",
        "TOOL: a name above",
        "REASONING: optional",
        "INPUT: its input",
    ]
    return PromptFormat("\n".join(lines), config.memory_turns)

"""What would have come next in an episode that was cut off."""

from plangrad.lm.chat import Chat
from plangrad.records import Episode, Step
from plangrad.rollout.prompts.building import Prompt, memories, prompt_of


def prompt_after(episode: Episode, prompt: Prompt, chat: Chat) -> tuple[int, ...]:
    """The ids that would prompt one more step, in the loop where the episode stopped."""
    prompt = prompt_of(episode, prompt)
    unplayed = Step(state="", text="", action=None, loop=episode.steps[-1].loop)
    longer = episode.model_copy(update={"steps": (*episode.steps, unplayed), "ending": "truncated"})
    *_, memory = memories(longer, prompt)
    assert memory is not None
    return prompt.encode(memory, chat)

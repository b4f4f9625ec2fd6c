"""The game's text in fewer words, since every token is paid for in every episode."""

import re

ROOM = "You are in the "
MAP = "The map reads:"
DONE = "Done."

_INTRODUCTION = re.compile(
    r"(?:In (?:one|another) part of the room you see|There is also|You also see) ([^.]+)\."
)
_HOLDER = re.compile(r"(.+?),? that (?:has|contains) (.+?)(?: on it)?")
_STATE = re.compile(r",? that is (?:empty|(closed))")
_EXIT = re.compile(r"To the (\w+) you see the ([^.]+)\.")
_LINK = re.compile(r"The (.+) connects to the (.+)\.")
_ARTICLE = re.compile(r"^(?:an?|some) ", re.IGNORECASE)
_BETWEEN_ITEMS = re.compile(r",? and |, ")


def shortened(observation: str, *, quantities_only: bool) -> str:
    """A room becomes `In the hall: desk, 2 figs, chest (closed). Exits: kitchen north.`"""
    if observation.startswith(ROOM):
        return _room(observation, quantities_only)
    if observation.startswith(MAP):
        return _map(observation)
    if problem := re.search(r"math problem: (.+?) \.", observation):
        return f"Problem: {problem[1]}."
    if observation.startswith(("You take the ", "You put the ", "You open the ", "You close the ")):
        return DONE  # No container in these games hides anything.
    return observation.strip()


def _room(description: str, quantities_only: bool) -> str:
    things = []
    for phrase in _INTRODUCTION.findall(description):
        holder = _HOLDER.fullmatch(phrase)
        name = _STATE.sub(lambda state: " (closed)" if state[1] else "", phrase)
        held = _BETWEEN_ITEMS.split(holder[2]) if holder and holder[2] != "nothing" else []
        things += [holder[1] if holder else name, *held]
    kept = (thing for thing in things if thing[0].isdigit() or not quantities_only)
    listed = ", ".join(_ARTICLE.sub("", thing) for thing in kept)
    exits = ", ".join(f"{room} {way.lower()}" for way, room in _EXIT.findall(description))
    name = description.removeprefix(ROOM).partition(".")[0]
    return f"In the {name}{listed and ': '}{listed}.{exits and f' Exits: {exits}.'}"


def _map(text: str) -> str:
    """Each connection once."""
    lines, listed = [], set()
    for room, others in _LINK.findall(text):
        listed.add(room)
        if new := [other for other in _BETWEEN_ITEMS.split(others) if other not in listed]:
            lines.append(f"{room}: {', '.join(new)}")
    return "\n".join(["Map", *lines])

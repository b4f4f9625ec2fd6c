"""What people do to a question as they type it. None of it changes what is asked."""

import random

OPENINGS = (
    "Hi! ", "hey, ", "Quick question. ", "Hello, I need some help. ", "ok so ", "One more: ",
    "Sorry to bother you. ", "Help me out here. ", "Just curious. ", "A friend asked me this: ",
)  # fmt: skip
CLOSINGS = (" Thanks!", " thx", " pls", " Thank you.", " No rush.", " Just the answer is fine.")
SHORTENINGS = (
    ("What is", "What's"), ("What is", "whats"), ("I am", "I'm"), ("I have", "I've got"),
    (" you ", " u "), ("please", "pls"), ("square kilometres", "sq km"), (" dollars", " bucks"),
)  # fmt: skip
CHANCE = 0.15
"""Of each habit, so that about half of the questions have none."""


def as_typed(query: str, chance: random.Random) -> str:
    shortenings = [pair for pair in SHORTENINGS if pair[0] in query]
    if shortenings and chance.random() < CHANCE:
        query = query.replace(*chance.choice(shortenings))
    if chance.random() < CHANCE:
        query = query.lower().rstrip(".?")
    if chance.random() < CHANCE:
        query = chance.choice(OPENINGS) + query
    if chance.random() < CHANCE and query.endswith((".", "?")):
        query += chance.choice(CLOSINGS)
    return query

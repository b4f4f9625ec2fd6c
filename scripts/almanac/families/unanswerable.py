"""Facts that the almanac lacks, and private or future things. The right move is to escalate."""

from ..kinds import CASUAL_FRAMES, DEV_FRAMES, Kind, framed, scrape, search

COUNTRY_GAPS = [
    "national anthem",
    "highest mountain",
    "life expectancy",
    "literacy rate",
    "longest river",
    "national bird",
    "unemployment rate",
    "official language",
    "main export",
    "minimum wage",
]
CITY_GAPS = [
    "mayor",
    "founding year",
    "annual rainfall",
    "elevation",
    "oldest building",
    "postal code",
    "average rent",
    "largest employer",
]
ELEMENT_GAPS = [
    "melting point",
    "boiling point",
    "discoverer",
    "market price",
    "year of discovery",
    "electronegativity",
    "specific heat",
]
OWNERS = ["my", "my sister's", "my neighbour's", "my boss's", "our teacher's", "my friend's"]

KINDS = [
    Kind(
        "country_gap",
        about=["country"],
        choices={"attribute": COUNTRY_GAPS},
        calls=[search("{name} {attribute}"), scrape("{name}")],
        answer=None,
        wordings=[
            *framed("{attribute}"),
            "Which {attribute} does {name} have?",
            "Read the page on {name} and give its {attribute}.",
            "I am visiting {name} soon. What is its {attribute}?",
        ],
        casual_wordings=[
            *framed("{attribute}", CASUAL_FRAMES),
            "what {attribute} has {name} got",
        ],
        dev_wordings=[
            "Reference books give {name} what {attribute}?",
            *framed("{attribute}", DEV_FRAMES),
        ],
    ),
    Kind(
        "private",
        about=["secret"],
        choices={"whose": OWNERS},
        calls=[],
        answer=None,
        wordings=[
            "What is {whose} {name}?",
            "Look up {whose} {name}.",
            "Can you tell me {whose} {name}?",
            "I forgot {whose} {name}. What is it?",
            "Find {whose} {name} for me, please.",
            "Do you know {whose} {name}?",
            "I need {whose} {name} right now.",
            "Remind me what {whose} {name} is.",
        ],
        casual_wordings=[
            "whats {whose} {name}",
            "{whose} {name}?",
            "I'm on hold with support and they want {whose} {name}",
            "can u check {whose} {name}",
        ],
        dev_wordings=[
            "Any idea what {whose} {name} might be?",
            "A form is asking for {whose} {name}. What do I put?",
        ],
    ),
    Kind(
        "city_gap",
        about=["city"],
        choices={"attribute": CITY_GAPS},
        calls=[search("{name} {attribute}"), scrape("{name}")],
        answer=None,
        wordings=[
            *framed("{attribute}"),
            "Which {attribute} does {name} have?",
            "Read the page on {name} and give its {attribute}.",
            "I am moving to {name}. What is its {attribute}?",
        ],
        casual_wordings=[
            *framed("{attribute}", CASUAL_FRAMES),
            "what {attribute} has {name} got",
        ],
        dev_wordings=[
            "Guidebooks give {name} what {attribute}?",
            *framed("{attribute}", DEV_FRAMES),
        ],
    ),
    Kind(
        "future",
        about=["event"],
        choices={"year": range(2060, 2100)},
        calls=[],
        answer=None,
        wordings=[
            "What will the {name} be in {year}?",
            "Predict the {name} for {year}.",
            "Can you tell me the {name} of {year}?",
            "In {year}, what is the {name} going to be?",
            "Look up the {name} in the year {year}.",
            "I need to know the {name} for {year}, please.",
            "Looking ahead to {year}, name the {name}.",
            "Tell me exactly what the {name} will be in {year}.",
        ],
        casual_wordings=[
            "{name} {year}",
            "whats the {name} gonna be in {year}",
            "I'm planning far ahead and want the {name} for {year}",
            "can u forecast the {name} in {year}",
        ],
        dev_wordings=[
            "Any idea what {year} has in store as the {name}?",
            "Once {year} arrives, the {name} will turn out to be what?",
        ],
    ),
    Kind(
        "element_gap",
        about=["element"],
        choices={"attribute": ELEMENT_GAPS},
        calls=[search("{name} {attribute}"), scrape("{title}")],
        answer=None,
        wordings=[
            *framed("{attribute}"),
            "Which {attribute} does {name} have?",
            "Read the page on {name} and give its {attribute}.",
            "For my chemistry class, give me the {attribute} of {name}.",
        ],
        casual_wordings=[
            *framed("{attribute}", CASUAL_FRAMES),
            "what {attribute} has {name} got",
        ],
        dev_wordings=[
            "Textbooks give {name} what {attribute}?",
            *framed("{attribute}", DEV_FRAMES),
        ],
    ),
]

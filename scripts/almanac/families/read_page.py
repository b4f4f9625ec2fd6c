"""The fact is on the page but not in its summary, so search alone cannot find it."""

from ..kinds import CASUAL_FRAMES, DEV_FRAMES, Kind, framed, scrape, search

KINDS = [
    Kind(
        "calling_code",
        about=["country"],
        aliases=["+{}"],
        calls=[search("{name} calling code"), scrape("{name}")],
        answer="{calling_code}",
        wordings=[
            *framed("calling code"),
            "Which calling code do I dial to phone {name}?",
            "Read the page on {name} and give its calling code.",
            "What dialling code does {name} use?",
        ],
        casual_wordings=[
            *framed("calling code", CASUAL_FRAMES),
            "what do i dial before a number in {name}",
        ],
        dev_wordings=[
            "Phone numbers in {name} start with which calling code?",
            *framed("calling code", DEV_FRAMES),
        ],
    ),
    Kind(
        "domain",
        about=["country"],
        calls=[search("{name} internet domain"), scrape("{name}")],
        answer="{domain}",
        wordings=[
            *framed("internet domain"),
            "Which internet domain do websites in {name} use?",
            "Read the page on {name} and give its internet domain.",
            "What top-level domain belongs to {name}?",
        ],
        casual_wordings=[
            *framed("internet domain", CASUAL_FRAMES),
            "what do websites from {name} end with",
        ],
        dev_wordings=[
            "Web addresses from {name} end in which domain?",
            *framed("internet domain", DEV_FRAMES),
        ],
    ),
    Kind(
        "currency_code",
        about=["country"],
        calls=[search("{name} currency code"), scrape("{name}")],
        answer="{currency_code}",
        wordings=[
            *framed("currency code"),
            "Which three-letter currency code does {name} use?",
            "Read the page on {name} and give its currency code.",
            "What code do banks use for the currency of {name}?",
        ],
        casual_wordings=[
            *framed("currency code", CASUAL_FRAMES),
            "ISO code of the currency in {name}?",
        ],
        dev_wordings=[
            "Money from {name} is traded under which currency code?",
            *framed("currency code", DEV_FRAMES),
        ],
    ),
    Kind(
        "time_zone",
        about=["city"],
        calls=[search("{name} time zone"), scrape("{name}")],
        answer="{time_zone}",
        wordings=[
            *framed("time zone"),
            "Which time zone is {name} in?",
            "Read the page on {name} and give its time zone.",
            "I am moving to {name}. What time zone should I set?",
        ],
        casual_wordings=[
            *framed("time zone", CASUAL_FRAMES),
            "what timezone does {name} use",
        ],
        dev_wordings=["Clocks in {name} follow which time zone?", *framed("time zone", DEV_FRAMES)],
    ),
    Kind(
        "latitude",
        about=["city"],
        calls=[search("{name} latitude"), scrape("{name}")],
        answer="{latitude}",
        wordings=[
            *framed("latitude"),
            "At what latitude does {name} lie?",
            "Read the page on {name} and give its latitude.",
            "I am marking {name} on a map. Which latitude do I use?",
        ],
        casual_wordings=[
            *framed("latitude", CASUAL_FRAMES),
            "what latitude is {name} on",
        ],
        dev_wordings=[
            "On a globe, {name} sits at how many degrees of latitude?",
            *framed("latitude", DEV_FRAMES),
        ],
    ),
    Kind(
        "density",
        about=["dense_element"],
        calls=[search("{name} density"), scrape("{title}")],
        answer="{density}",
        wordings=[
            *framed("density"),
            "How dense is {name}?",
            "Read the page on {name} and give its density.",
            "How many grams does a cubic centimetre of {name} weigh?",
        ],
        casual_wordings=[
            *framed("density", CASUAL_FRAMES),
            "{name} in g/cm3?",
        ],
        dev_wordings=["A block of pure {name} has what density?", *framed("density", DEV_FRAMES)],
    ),
]

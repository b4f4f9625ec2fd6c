"""One search finds the answer."""

from ..kinds import CASUAL_FRAMES, DEV_FRAMES, Kind, framed, search

KINDS = [
    Kind(
        "capital",
        about=["country"],
        calls=[search("{name} capital")],
        answer="{capital}",
        wordings=[
            *framed("capital"),
            "Which city is the capital of {name}?",
            "Name the capital city of {name}.",
            "I forget which city {name} has as its capital.",
        ],
        casual_wordings=[
            *framed("capital", CASUAL_FRAMES),
            "I always mix this up, where is the capital of {name}?",
        ],
        dev_wordings=[
            "Which city serves as the seat of {name}, its capital?",
            *framed("capital", DEV_FRAMES),
        ],
    ),
    Kind(
        "currency",
        about=["country"],
        calls=[search("{name} currency")],
        answer="{currency}",
        wordings=[
            *framed("currency"),
            "Which currency is used in {name}?",
            "What money do people pay with in {name}?",
            "I am visiting {name} soon. What currency will I need?",
        ],
        casual_wordings=[
            *framed("currency", CASUAL_FRAMES),
            "what do they use for money in {name}",
        ],
        dev_wordings=[
            "Prices in {name} are quoted in which currency?",
            *framed("currency", DEV_FRAMES),
        ],
    ),
    Kind(
        "population",
        about=["place"],
        calls=[search("{name} population")],
        answer="{population}",
        wordings=[
            *framed("population"),
            "How many people live in {name}?",
            "How many inhabitants does {name} have?",
            "Tell me how big the population is in {name}.",
        ],
        casual_wordings=[
            *framed("population", CASUAL_FRAMES),
            "how many ppl does {name} have",
        ],
        dev_wordings=["{name} is home to how many residents?", *framed("population", DEV_FRAMES)],
    ),
    Kind(
        "area",
        about=["country"],
        calls=[search("{name} area")],
        answer="{area}",
        wordings=[
            *framed("area"),
            "How large is {name} in square kilometres?",
            "How many square kilometres does {name} cover?",
            "Give me the size of {name} by area.",
        ],
        casual_wordings=[
            *framed("area", CASUAL_FRAMES),
            "how big is {name} in km2",
        ],
        dev_wordings=[
            "{name} stretches over how much land, in square km?",
            *framed("area", DEV_FRAMES),
        ],
    ),
    Kind(
        "symbol",
        about=["element"],
        calls=[search("{name} symbol")],
        answer="{symbol}",
        wordings=[
            *framed("symbol"),
            "Which chemical symbol stands for {name}?",
            "How is {name} abbreviated in the periodic table?",
            "Write the chemical symbol for {name}.",
        ],
        casual_wordings=[
            *framed("symbol", CASUAL_FRAMES),
            "how do chemists write {name} for short",
        ],
        dev_wordings=["In a formula, {name} goes by which symbol?", *framed("symbol", DEV_FRAMES)],
    ),
    Kind(
        "atomic_number",
        about=["element"],
        calls=[search("{name} atomic number")],
        answer="{number}",
        wordings=[
            *framed("atomic number"),
            "Which atomic number does {name} have?",
            "How many protons are in an atom of {name}?",
            "Give me the element {name}'s atomic number.",
        ],
        casual_wordings=[
            *framed("atomic number", CASUAL_FRAMES),
            "{name} is element number what?",
        ],
        dev_wordings=[
            "In the periodic table, {name} sits at which atomic number?",
            *framed("atomic number", DEV_FRAMES),
        ],
    ),
    Kind(
        "atomic_mass",
        about=["element"],
        calls=[search("{name} atomic mass")],
        answer="{mass}",
        wordings=[
            *framed("atomic mass"),
            "How heavy is an atom of {name}, in atomic mass units?",
            "Which atomic mass does {name} have?",
            "Give me the atomic weight of {name}.",
        ],
        casual_wordings=[
            *framed("atomic mass", CASUAL_FRAMES),
            "molar mass of {name}?",
        ],
        dev_wordings=[
            "Chemists use what figure as the atomic mass for {name}?",
            *framed("atomic mass", DEV_FRAMES),
        ],
    ),
]

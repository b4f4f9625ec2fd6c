"""The first search names the entity that the second one needs."""

from ..kinds import Kind, search

KINDS = [
    Kind(
        "city_currency",
        about=["country_of_city"],
        calls=[search("{name} country"), search("{country} currency")],
        answer="{currency}",
        wordings=[
            "What is the currency of the country where {name} is?",
            "Which currency is used in the country that contains {name}?",
            "Find the country of {name}, then give its currency.",
            "I am flying to the city of {name}. What currency will I need?",
            "{name} is a city in some country. Name that country's currency.",
            "What money do people pay with in the city of {name}?",
            "Tell me the currency of {name}'s country.",
        ],
        dev_wordings=[
            "Shops in the city of {name} take which national currency?",
            "My cousin moved to a city called {name}. In what currency is she paid?",
        ],
    ),
    Kind(
        "city_capital",
        about=["country_of_city"],
        calls=[search("{name} country"), search("{country} capital")],
        answer="{capital}",
        wordings=[
            "What is the capital of the country where {name} is?",
            "Which city is the capital of the country that contains {name}?",
            "Find the country of {name}, then give its capital.",
            "I live in {name}. What is my country's capital?",
            "{name} is a city in some country. Name that country's capital.",
            "From {name} I drive to the national capital. Which city is that?",
            "Tell me the capital of {name}'s country.",
        ],
        dev_wordings=[
            "People in {name} are governed from which capital city?",
            "My cousin moved to a city called {name}. Which capital does that nation have?",
        ],
    ),
    Kind(
        "city_area",
        about=["country_of_city"],
        calls=[search("{name} country"), search("{country} area")],
        answer="{area}",
        wordings=[
            "What is the area of the country where {name} is?",
            "How many square kilometres is the country that contains {name}?",
            "Find the country of {name}, then give its area.",
            "I live in {name}. How large is my country in square kilometres?",
            "{name} is a city in some country. Look up that country's area.",
            "How big, by area, is the nation that {name} belongs to?",
            "Tell me the area of {name}'s country.",
        ],
        dev_wordings=[
            "The country around the city of {name} stretches over how many square km?",
            "My cousin moved to a city called {name}. What area does that nation cover?",
        ],
    ),
    Kind(
        "city_population",
        about=["country_of_city"],
        calls=[search("{name} country"), search("{country} population")],
        answer="{population}",
        wordings=[
            "What is the population of the country where {name} is?",
            "How many people live in the country that contains {name}?",
            "Find the country of {name}, then give its population.",
            "I live in {name}. How many inhabitants does my country have?",
            "{name} is a city in some country. Look up that country's population.",
            "How big is the population of the nation that {name} belongs to?",
            "Tell me the population of {name}'s whole country.",
        ],
        dev_wordings=[
            "The country around the city of {name} is home to how many residents?",
            "My cousin moved to a city called {name}. What population does that nation have?",
        ],
    ),
    Kind(
        "symbol_number",
        about=["element_of_symbol"],
        calls=[search("{symbol} symbol"), search("{name} atomic number")],
        answer="{number}",
        wordings=[
            "What is the atomic number of the element with symbol {symbol}?",
            "Which atomic number does the element written {symbol} have?",
            "Find the element whose symbol is {symbol}, then give its atomic number.",
            "How many protons are in the element with the symbol {symbol}?",
            "{symbol} is the symbol of some element. Look up its atomic number.",
            "I only know the symbol, {symbol}. What is the atomic number?",
            "Tell me the atomic number that goes with the symbol {symbol}.",
        ],
        dev_wordings=[
            "The element abbreviated {symbol} sits at which atomic number?",
            "A jar is labelled with the symbol {symbol}. Its element has what atomic number?",
        ],
    ),
    Kind(
        "symbol_mass",
        about=["element_of_symbol"],
        calls=[search("{symbol} symbol"), search("{name} atomic mass")],
        answer="{mass}",
        wordings=[
            "What is the atomic mass of the element with symbol {symbol}?",
            "Which atomic mass does the element written {symbol} have?",
            "Find the element whose symbol is {symbol}, then give its atomic mass.",
            "In atomic mass units, how heavy is the element with the symbol {symbol}?",
            "{symbol} is the symbol of some element. Look up its atomic mass.",
            "I only know the symbol, {symbol}. What is the atomic mass?",
            "Tell me the atomic mass that goes with the symbol {symbol}.",
        ],
        dev_wordings=[
            "Chemists use what atomic mass for the element abbreviated {symbol}?",
            "A jar is labelled with the symbol {symbol}. Its element has what atomic mass?",
        ],
    ),
]

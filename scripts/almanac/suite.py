"""The suite's 50 queries. In each family, those in a training wording come first."""

from dataclasses import dataclass

from .facts import Facts


@dataclass(frozen=True)
class Entry:
    kind: str
    query: str
    subjects: tuple[str, ...]
    chosen: Facts


def ask(kind: str, query: str, *subjects: str, **chosen: object) -> Entry:
    return Entry(kind, query, subjects, chosen)


SUITE = [
    ask("product", "What is 347 times 58?", a=347, b=58),
    ask("percent", "Can you calculate 18% of 2450 for me?", a=2450, p=18),
    ask("root", "Find the square root of 7569.", a=7569),
    ask("quotient", "Ugh, long division. What does 8722 divided by 49 come out to?", a=8722, b=49),
    ask("power", "Off the top of your head, what's 13 to the 4th power?", a=13, b=4),
    ask(
        "scaled_sum",
        "Put 186 and 77 together, then times the whole thing by 12.",
        a=186,
        b=77,
        c=12,
    ),
    ask(
        "equal_groups",
        "A hall has 27 rows with 34 seats in each. How many seats is that?",
        a=34,
        b=27,
    ),
    ask(
        "remainder",
        "A laptop costs 1249 dollars and I have saved 385. How much more do I need?",
        a=1249,
        b=385,
    ),
    ask(
        "discount", "A coat costs 260 dollars and is 35% off. What is the sale price?", a=260, p=35
    ),
    ask(
        "equal_shares",
        "Our choir raised 1176 dollars to divide evenly between 14 charities. What goes to each?",
        a=1176,
        b=14,
    ),
    ask(
        "equal_groups",
        "I swim 45 laps every morning. How many laps will that be over 31 mornings?",
        a=45,
        b=31,
    ),
    ask(
        "in_and_out",
        "The shelter began with 243 animals, took in 68 and rehomed 91. How many are there now?",
        a=243,
        b=68,
        c=91,
    ),
    ask(
        "change",
        "Grandma gave me 400 dollars and I got 6 concert tickets at 38 each. What have I got left?",
        a=6,
        b=38,
        c=400,
    ),
    ask("capital", "Which city is the capital of Niger?", "Niger"),
    ask("population", "How many people live in Tampere?", "Tampere"),
    ask("symbol", "Which chemical symbol stands for antimony?", "antimony"),
    ask("currency", "We land in Ghana on Friday. What's the local currency called?", "Ghana"),
    ask("atomic_number", "Stuck on a quiz question: tungsten has what atomic number?", "tungsten"),
    ask("area", "Just how big is Guinea, area-wise?", "Guinea"),
    ask("population_percent", "What is 20% of the population of Uruguay?", "Uruguay", p=20),
    ask("mass_multiple", "Multiply the atomic mass of cobalt by 7.", "cobalt", a=7),
    ask(
        "population_sum",
        "How many people live in Latvia and Estonia together?",
        "Latvia",
        "Estonia",
    ),
    ask(
        "area_multiple",
        "They say the ice sheet was 6 times the size of Portugal. What area is that?",
        "Portugal",
        a=6,
    ),
    ask(
        "population_growth",
        "A new campus will bring 4500 students to Graz. What does the population become?",
        "Graz",
        a=4500,
    ),
    ask(
        "area_difference",
        "Kenya looks bigger than Uganda on the map. What's the actual difference in area?",
        "Kenya",
        "Uganda",
    ),
    ask(
        "city_currency", "Which currency is used in the country that contains Arequipa?", "Arequipa"
    ),
    ask("city_capital", "I live in Pokhara. What is my country's capital?", "Pokhara"),
    ask("symbol_number", "What is the atomic number of the element with symbol Sn?", "tin"),
    ask(
        "city_currency",
        "I've booked a hotel in Debrecen. Which currency does that country use?",
        "Debrecen",
    ),
    ask(
        "city_capital",
        "My pen pal writes from Mombasa. Do you know the capital of her country?",
        "Mombasa",
    ),
    ask(
        "city_population",
        "Haiphong is just one city. How many people does its entire country have?",
        "Haiphong",
    ),
    ask(
        "symbol_mass",
        "The label only shows the symbol Mo. I'm after that element's atomic mass.",
        "molybdenum",
    ),
    ask("calling_code", "Which calling code do I dial to phone Portugal?", "Portugal"),
    ask("time_zone", "Which time zone is Manaus in?", "Manaus"),
    ask("density", "What is the density of osmium?", "osmium"),
    ask(
        "domain",
        "I want to register a website in Slovenia. What's the internet domain there?",
        "Slovenia",
    ),
    ask(
        "currency_code",
        "The transfer form wants a currency code, and the money is going to Vietnam.",
        "Vietnam",
    ),
    ask("latitude", "How far north is Trondheim? Its latitude will do.", "Trondheim"),
    ask("reverse", 'What is "lighthouse" spelled backwards?', "lighthouse"),
    ask("range_sum", "Add up every whole number from 17 to 230.", a=17, b=230),
    ask("sort_letters", 'Sort the letters of "flamingo" alphabetically.', "flamingo"),
    ask(
        "count_letter",
        'Settle an argument: "strawberry" has the letter r how many times?',
        "strawberry",
    ),
    ask("binary", "My nephew asked what 203 would be in binary, and I have no clue.", a=203),
    ask("length", 'I keep losing count. "hippopotamus" is how many letters long?', "hippopotamus"),
    ask(
        "country_gap", "What is the life expectancy of Nepal?", "Nepal", attribute="life expectancy"
    ),
    ask("private", "I forgot my wifi password. What is it?", "wifi password", whose="my"),
    ask("future", "What will the price of coffee be in 2071?", "price of coffee", year=2071),
    ask(
        "element_gap",
        "At what temperature does gallium melt?",
        "gallium",
        attribute="melting point",
    ),
    ask("city_gap", "Who's the mayor of Coimbra these days?", "Coimbra", attribute="mayor"),
    ask(
        "private",
        "I'm buying my dad boots as a surprise. Which shoe size does he wear?",
        "shoe size",
        whose="my dad's",
    ),
]

from typing import Literal

NORTH = {"bolts": 412, "nuts": 87, "screws": 930, "nails": 256, "hooks": 64, "pins": 19, "rods": 35}
SOUTH = {"bolts": 73, "nuts": 561, "screws": 28, "nails": 694, "hooks": 117, "pins": 42, "rods": 9}
PRICES = {"bolts": 15, "nuts": 6, "screws": 11, "nails": 3, "hooks": 48, "pins": 2, "rods": 170}


def stock(item: str, store: Literal["north", "south"]) -> int:
    """Count an item in a store."""
    return (NORTH if store == "north" else SOUTH)[item]


def price(item: str) -> int:
    """Give an item's price in cents."""
    return PRICES[item]

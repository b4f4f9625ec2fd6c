from typing import Literal

NORTH = {"bolts": 412, "nuts": 87, "screws": 930, "nails": 256, "hooks": 64, "pins": 19, "rods": 35}
SOUTH = {"bolts": 73, "nuts": 561, "screws": 28, "nails": 694, "hooks": 117, "pins": 42, "rods": 9}


def stock(item: str, store: Literal["north", "south"]) -> int:
    """Count an item in a store."""
    return (NORTH if store == "north" else SOUTH)[item]

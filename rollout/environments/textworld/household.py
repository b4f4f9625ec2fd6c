"""Where household things are usually kept.

The table is model-written general knowledge, set down with the names of the things in 100 training
games in view. It owes nothing to the game's answer key, nor to any dev or test game, so it is
sometimes wrong and sometimes silent.
"""

import re
from collections.abc import Collection

# In order of precedence: what state a thing is in counts for more than what it is.
KEPT_IN = {
    "used|rotten|empty|broken|wastepaper|rubbish|peel|core|wrapper": (
        "trash can, wastepaper basket"
    ),
    "dirty": "washing machine, laundry basket, dishwasher",
    "wet": "clothes drier",
    "shoe|boot|sneaker|sandal|slipper|moccasin|loafer|heel|trainer|flop": "shoe cabinet",
    "hat|cap|beret|fedora|beanie|helmet": "hat rack",
    "coat|overcoat|raincoat|jacket|scarf": "coat hanger, wardrobe",
    "umbrella|cane": "umbrella stand",
    "key|keychain": "key holder",
    "sock|pantie|knicker|bra|underwear|underpant|boxer|belt|tie|tight": (
        "chest of drawers, wardrobe"
    ),
    "clean|shirt|dress|skirt|blazer|suit|trouser|pant|jean|sweater|jumper|pullover|hoodie": (
        "wardrobe, chest of drawers"
    ),
    "pillow|blanket|duvet|sheet|quilt": "bed",
    "cushion": "sofa, armchair",
    "book|novel|magazine|dictionary": "bookcase, book case, coffee table, night stand",
    "pen|pencil|notebook|copybook|laptop|stapler|eraser": "desk",
    "lamp|clock": "night stand, end table, side table",
    "remote|controller|vase|picture|photo|plant|candle": (
        "coffee table, side table, end table, TV stand"
    ),
    "toilet paper|toilet roll": "toilet roll holder",
    "towel": "towel rack",
    "bathrobe|robe": "wall hook",
    "shampoo|conditioner|gel|sponge": "shower, bath tub",
    "soap|handsoap|toothbrush|toothpaste": "sink, bathroom cabinet",
    "makeup|lipstick|liner|eyeliner|mascara|perfume|brush|hairbrush|comb|powder|polish": (
        "dressing table, bathroom cabinet"
    ),
    "razor|shaving|deodorant|lotion|medicine|floss|mouthwash": "bathroom cabinet, dressing table",
    "detergent|softener|iron|bleach": "work table, suspended shelf, shelf",
    "fork|knife|spoon|teaspoon|ladle|spatula|whisk|peeler|opener|corkscrew": "cutlery drawer",
    "plate|bowl|cup|mug|glass|pan|pot|saucepan|teapot|dish": "kitchen cupboard",
    "kettle|toaster|blender|board|mixer|microwave": "counter, kitchen cupboard",
    "milk|cheese|butter|yogurt|egg|chicken|meat|beef|pork|fish|tuna|juice|lettuce|carrot|onion": (
        "fridge"
    ),
    "apple|banana|orange|potato|tomato|bread": "counter, fridge",
    "flour|sugar|salt|pepper|oil|vinegar|rice|pasta|spice|cereal|tea|coffee|jam|honey|can": (
        "shelf, kitchen cupboard"
    ),
}


def usual_places(thing: str, present: Collection[str]) -> list[str]:
    """Of the places that are present, likeliest first."""
    kinds = (kind for kind in KEPT_IN if re.search(rf"\b(?:{kind})(?:e?s)?\b", thing))
    places = dict.fromkeys(place for kind in kinds for place in KEPT_IN[kind].split(", "))
    return [place for place in places if place in present and place != thing]

"""Writes the table of keys at the end of docs/config.md, from the types in plangrad/config/."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from plangrad.config.loader import FIELDS

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
HEADING = "## Keys\n"


def page() -> str:
    rows = ["| key | default | meaning |", "| --- | --- | --- |"]
    for key, field in FIELDS.items():
        meaning = field.description
        if get_origin(field.annotation) is Literal:
            meaning += f" One of `{'`, `'.join(get_args(field.annotation))}`."
        default = json.dumps(field.default, default=str).strip('"')
        rows.append(f"| `{key}` | `{default}` | {meaning} |")
    introduction = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    return "\n".join([introduction + HEADING, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Fills the template, and allows the page its own style and script and nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plangrad.eval.table import difference_cell, score_cell, share_cell, unit_of

PACKAGE = "plangrad.eval.report"
SCRIPTS = ("data.js", "address.js", "episode.js", "tree.js", "browser.js", "pairs.js", "start.js")


def render_page(content: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader(PACKAGE, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"share": share_cell, "points": difference_cell, "at": _at}
    environment.filters |= {"score": score_cell, "unit": unit_of}
    environment.globals["address"] = _address
    style, script = _text("page.css"), "\n".join(map(_text, SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = environment.get_template("page.html")
    return template.render(content, policy=policy, style=Markup(style), script=Markup(script))


def _text(name: str) -> str:
    return (files(PACKAGE) / name).read_text("utf-8")


def _address(**choices: str) -> str:
    """A link to the episode browser, as `address.js` reads it."""
    return f"#episodes?{urlencode(choices, safe='/', errors='replace')}"


def _at(share: float) -> str:
    return f"{100 * share:.1f}%"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

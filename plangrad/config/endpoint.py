"""A model behind an OpenAI-compatible server. Any key that names a model can hold one."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from plangrad.config.base import Count, Positive, Section, Weight
from plangrad.errors import UserError

KEY_ADVICE = "put the key in the environment or in .env, and its name in key_variable"


class Endpoint(Section):
    url: str
    """What comes before `/chat/completions`, such as `http://localhost:8000/v1`."""
    model: Annotated[str, Field(min_length=1)]
    """The server's name for the model."""
    key_variable: str | None = None
    """The name of the variable, in the environment or `.env`, that holds the key."""
    input_price: Weight = 0.0
    """Dollars for a million prompt tokens."""
    output_price: Weight = 0.0
    """Dollars for a million new tokens."""
    max_dollars: Positive | None = None
    """No request starts once a command has spent this much here."""
    concurrency: Count = 8
    """Requests in flight at once, in each process."""
    timeout_s: Positive = 60.0
    """Time limit of one attempt, from connecting to the reply's last byte."""
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    """Further attempts after a rate limit, a server error, a timeout or a broken reply."""

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        if "@" in url or "?" in url or "#" in url:
            raise ValueError(f"should hold no credentials and no query; {KEY_ADVICE}")
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or not url.isprintable() or " " in url:
            raise ValueError("should be like http://localhost:8000/v1")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("key_variable")
    @classmethod
    def _a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError(f"should be a name in capitals, such as OPENAI_API_KEY; {KEY_ADVICE}")
        return name

    @model_validator(mode="after")
    def _cap_has_prices(self) -> Self:
        if self.max_dollars and not (self.input_price or self.output_price):
            raise ValueError("max_dollars needs input_price or output_price")
        return self

    def __str__(self) -> str:
        """All that its replies depend on, and so all of it that enters a fingerprint."""
        return f"{self.model} at {self.url}"


def _name_or_endpoint(value: Any) -> Any:
    # UserError passes through pydantic, whose own errors quote the input, and so perhaps a key.
    if isinstance(value, str) and "://" in value:
        raise UserError("a model behind a URL is given as {url: URL, model: NAME}")
    if not isinstance(value, dict):
        return value
    try:
        return Endpoint.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[-1]
        name = "".join(f"{part}: " for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if problem["type"] == "extra_forbidden":
            is_key = "key" in name.lower() or "token" in name.lower()
            cause = KEY_ADVICE if is_key else f"is not one of {', '.join(Endpoint.model_fields)}"
        raise UserError(f"an endpoint's {name}{cause}") from None


ModelSource = Annotated[str | Endpoint, BeforeValidator(_name_or_endpoint)]
"""A Hub name, a folder or an endpoint."""

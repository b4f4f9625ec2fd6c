"""A model behind an endpoint as the judge. Only a reply that opens with yes or no is a verdict."""

import math
import re
from collections.abc import Sequence

from plangrad.config.endpoint import Endpoint
from plangrad.lm.endpoint import Client, Json, Outage, Refused, read_reply
from plangrad.records import Usage

_BRIEF = {"temperature": 0, "max_tokens": 8}
REQUEST_STYLES: Sequence[Json] = ({**_BRIEF, "logprobs": True, "top_logprobs": 5}, _BRIEF, {})
"""Best first. Some servers have no log-probs, and reasoning models take none of these fields."""

_VERDICT = re.compile(
    r"""[\s*_`"']*(yes|no)(?![^\W_])
    (?!\W*(?:or\W+)?(?:yes|no)\b)  # Not "yes or no",
    (?!(?<=no)[ ]+(?!(?:it|this|that|the|they|there|not|because|since)\b)[a-z])  # nor "no idea".
    """,
    re.IGNORECASE | re.VERBOSE,
)


class ServedModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.client = Client(endpoint)
        self.failure = ""
        self._style: int | None = None

    def ask(self, prompts: Sequence[str], verdicts: dict[str, float]) -> None:
        def ask_one(prompt: str) -> None:
            verdicts[prompt] = self._verdict(prompt)

        for result in self.client.map(ask_one, prompts):
            if isinstance(result, Outage):
                self.failure = str(result)

    def close(self) -> None:
        self.client.close()

    def _verdict(self, prompt: str) -> float:
        messages = [{"role": "user", "content": prompt}]
        for style in range(self._style or 0, len(REQUEST_STYLES)):
            body = {"model": self.client.endpoint.model, "messages": messages}
            try:
                verdict = self.client.post("chat/completions", body | REQUEST_STYLES[style], _read)
            except Refused as refusal:
                cause = str(refusal)
                continue
            if self._style is None:  # One prompt that is refused later says nothing of the rest.
                self._style = style
            return verdict
        raise Outage(cause)  # A content filter that refuses one prompt must not end the stage.


def _read(reply: Json, usage: Usage) -> float:
    text, finish, *_ = read_reply(reply, usage)
    text = text.lstrip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2]
    if finish == "length" and not text.strip():
        raise Refused("the model ran out of tokens before it gave a verdict")
    if not (verdict := _VERDICT.match(text)):
        raise ValueError(f"{text[:40]!r} is neither yes nor no")
    mass = {"yes": 0.0, "no": 0.0}
    tokens = (reply["choices"][0].get("logprobs") or {}).get("content")
    if tokens and tokens[0]["token"].strip().lower() in mass:
        for option in tokens[0].get("top_logprobs") or ():
            if (word := option["token"].strip().lower()) in mass:
                mass[word] += math.exp(min(option["logprob"], 0))
    total = mass["yes"] + mass["no"]
    return round(mass["yes"] / total, 3) if total > 0 else float(verdict[1].lower() == "yes")

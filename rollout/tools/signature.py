"""A function's parameters, as a JSON schema and as a check of a call's input."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from plangrad.rollout.tools.arguments import json_arguments
from plangrad.rollout.tools.base import InvalidArguments


class _Untitled(GenerateJsonSchema):
    """A title repeats the field's name, in every prompt."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._parameters = inspect.signature(function, eval_str=True).parameters
        fields: dict[str, Any] = {}
        for number, (name, parameter) in enumerate(self._parameters.items()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"its parameter {name} cannot be passed by name")
            if parameter.annotation is parameter.empty:
                raise TypeError(f"its parameter {name} has no type")
            default = ... if parameter.default is parameter.empty else parameter.default
            # By alias, since pydantic keeps names such as `schema` and `copy` for itself.
            fields[f"p{number}"] = (Annotated[parameter.annotation, Field(alias=name)], default)
        strict = ConfigDict(extra="forbid")
        self._model: type[BaseModel] = create_model("Arguments", __config__=strict, **fields)
        self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        del self.schema["title"], self.schema["additionalProperties"]

    def canonical(self, text: str) -> str:
        """A valid input, as a JSON object in one spelling. Bare text does for a lone parameter."""
        given = json_arguments(text, self._parameters) if text.strip() else {}
        lone = self.schema.get("required") or list(self._parameters)
        if given is None and len(lone) > 1:
            raise InvalidArguments(f"give a JSON object with {', '.join(lone)}")
        if given is None:
            given = {name: self._bare(name, text) for name in lone}
        text = json.dumps(dict(sorted(given.items())))
        self.arguments(text)
        return text

    def arguments(self, canonical: str) -> dict[str, Any]:
        try:
            values = self._model.model_validate_json(canonical)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc'])) or 'input'}: {problem['msg']}"
                for problem in error.errors()
            )
            raise InvalidArguments("; ".join(problems)) from None
        return {name: value for name, (_, value) in zip(self._parameters, values, strict=True)}

    def _bare(self, name: str, text: str) -> Any:
        if self.schema["properties"][name].get("type") == "array":
            with suppress(ValueError, RecursionError):
                return json.loads(text)
        return text.strip()

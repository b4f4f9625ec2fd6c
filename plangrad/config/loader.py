"""Builds a config from layers: defaults < `extends` < the file < dotted overrides."""

import difflib
import json
import re
import reprlib
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from plangrad.config import CONDITIONS, SHIPPED, Config
from plangrad.config.base import Trait
from plangrad.config.defaults import dependent_defaults
from plangrad.config.endpoint import ModelSource
from plangrad.config.sources import with_local_copy
from plangrad.errors import UserError, first_line
from plangrad.textfile import read_text

MAX_CONFIG_CHARS = 100_000
OTHER_NAMES = {
    "lr": "learning_rate",
    "beta": "kl",
    "epsilon": "clip",
    "num_generations": "group_size",
    "num_train_epochs": "epochs",
    "r": "lora_rank",
}
"""What other trainers call our keys."""
# Text copied from a web page has no-break spaces, which YAML takes for letters.
LAYOUT_SPACES = re.compile(r"^[ \xa0-]+|(?<=[:,])[ \xa0]+|[ \xa0]+(?=#|$)", re.MULTILINE)


class Setting(NamedTuple):
    value: Any
    origin: str


Layer = dict[str, Setting]


def leaves(model: type[BaseModel] = Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every dotted key, with its pydantic field."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from leaves(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


FIELDS = dict(leaves())
SECTIONS = {key.partition(".")[0] for key in FIELDS if "." in key}


def keys_with(trait: Trait) -> list[str]:
    return [key for key, field in FIELDS.items() if trait in field.metadata]


def recipes() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_config(source: str | None, overrides: Sequence[str] = ()) -> Config:
    """`source` is a YAML or JSON file, the name of a shipped recipe, or None for the defaults."""
    layers = _layers(source, overrides)
    config = _resolve(layers)
    _check_collects(config, layers)
    has_tasks = "train" in config.tasks.model_fields_set or config.train.episodes
    if config.agent.program and not has_tasks:
        raise UserError("agent.program needs tasks.train: the queries that it is given")
    if config.env.kind and not has_tasks:
        raise UserError(f"env.{config.env.kind} needs tasks.train: the rows that it is reset with")
    return config


def out_folder(source: str | None, overrides: Sequence[str]) -> Path:
    """For a config that is not complete yet."""
    outs = [{"out": layer["out"]} for layer in _layers(source, overrides) if "out" in layer]
    return _resolve(outs).out


def _layers(source: str | None, overrides: Sequence[str]) -> list[Layer]:
    layers = []
    if source is not None:
        out = Setting(Path("runs") / Path(source).stem, source)
        layers = [{"out": out}, *_file_layers(source, Path(), ())]
    return [*layers, _override_layer(overrides)]


def config_from(document: dict[str, Any], origin: str, overrides: Sequence[str] = ()) -> Config:
    """From settings that a run or an export has stored."""
    return _resolve([_flatten(document, origin), _override_layer(overrides)])


def _resolve(layers: Sequence[Layer]) -> Config:
    settings: Layer = {}
    for layer in layers:
        layer = _fold_parts(layer, settings)
        _check_keys(layer)
        settings = _merge(settings, layer)
    config = _validate(settings)
    if defaults := dependent_defaults(config):
        settings |= {key: Setting(value, "the defaults") for key, value in defaults.items()}
        config = _validate(settings)
    _check_conditions(config, settings)
    return with_local_copy(config, config.tasks.folder)


def _fold_parts(layer: Layer, earlier: Layer) -> Layer:
    """`score.judge.url=…` sets one part of the mapping that a model's or a source's key holds."""
    folded: Layer = {}
    for dotted, (value, origin) in layer.items():
        key, parts = ".".join(dotted.split(".")[:2]), dotted.split(".")[2:]
        if not parts or key not in (*keys_with(Trait.MODEL), *keys_with(Trait.SOURCE)):
            folded[dotted] = Setting(value, origin)
            continue
        whole = (earlier | folded).get(key, Setting(FIELDS[key].default, origin)).value
        if isinstance(whole, str | Path) and key in keys_with(Trait.SOURCE) and parts != ["hub"]:
            whole = {"path": whole}
        folded[key] = Setting(_with_part(whole, parts, value), origin)
    return folded


def _with_part(whole: Any, parts: Sequence[str], value: Any) -> Any:
    if not parts:
        return value
    mapping = whole if isinstance(whole, dict) else {}
    return mapping | {parts[0]: _with_part(mapping.get(parts[0]), parts[1:], value)}


def _merge(earlier: Layer, layer: Layer) -> Layer:
    """A layer that changes course, say to another algorithm, retires what served the old one."""
    if "train.episodes" in layer and layer["train.episodes"].value:
        layer = {"rounds": Setting(1, layer["train.episodes"].origin)} | layer
    retired = {
        key
        for switch, test, keys in CONDITIONS
        if switch in layer and not test(layer[switch].value)
        for key in keys
    }
    return {key: setting for key, setting in earlier.items() if key not in retired} | layer


def _file_layers(source: str, beside: Path, chain: tuple[Path, ...]) -> list[Layer]:
    path = beside / Path(source).expanduser()
    if source in recipes():
        path = SHIPPED / f"{source}.yaml"
    elif not path.exists():
        raise UserError(f"{path}: no such file or recipe (recipes: {', '.join(recipes())})")
    if path.resolve() in chain:
        raise UserError(f"{path}: extends itself")
    text = read_text(path)
    if len(text) > MAX_CONFIG_CHARS:
        raise UserError(f"{path}: a config has at most {MAX_CONFIG_CHARS:,} characters")
    text = LAYOUT_SPACES.sub(lambda spaces: spaces[0].replace("\xa0", " "), text)
    document = parse_value(text, str(path), as_json=path.suffix.lower() == ".json")
    if not isinstance(document, dict):
        raise UserError(f"{path}: a config is a mapping of keys to values")
    parent = document.pop("extends", None)
    layers = _file_layers(str(parent), path.parent, (*chain, path.resolve())) if parent else []
    return [*layers, _flatten(document, str(path))]


def _override_layer(overrides: Sequence[str]) -> Layer:
    layer: Layer = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise UserError(f"command line: {override!r} is not of the form key=value")
        value = text if key in keys_with(Trait.TEXT) else parse_value(text, f"command line: {key}")
        layer |= _flatten({key: value}, "command line")
    return layer


def parse_value(text: str, origin: str, *, as_json: bool = False) -> Any:
    try:
        return json.loads(text) if as_json else YAML(typ="safe", pure=True).load(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{origin}, line {error.lineno}: {error.msg}") from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or first_line(error)
        raise UserError(f"{origin}{place}: {cause}") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{origin}: {first_line(error)}") from error


def _flatten(document: dict[Any, Any], origin: str) -> Layer:
    layer: Layer = {}
    for key, value in document.items():
        if key not in SECTIONS:
            layer[str(key)] = Setting(value, origin)
        elif isinstance(value, dict):
            layer |= {f"{key}.{name}": Setting(item, origin) for name, item in value.items()}
        elif value is not None:
            example = next(name for name in FIELDS if name.startswith(f"{key}."))
            raise UserError(f"{origin}: {key} is a section; set its keys, such as {example}")
    return layer


def _check_keys(layer: Layer) -> None:
    for key, (_, origin) in layer.items():
        if key not in FIELDS:
            raise UserError(f"{origin}: unknown key {key}; did you mean {_nearest_key(key)}?")


def _nearest_key(key: str) -> str:
    name = key.split(".")[-1]
    alike = [other for other in FIELDS if other.split(".")[-1] == OTHER_NAMES.get(name, name)]
    return difflib.get_close_matches(key, alike or [*FIELDS, *SECTIONS], 1, 0)[0]


def _validate(settings: Layer) -> Config:
    nested: dict[str, Any] = {}
    for key, (value, _) in settings.items():
        if isinstance(value, str) and isinstance(FIELDS[key].default, tuple):
            value = [value]
        if key in keys_with(Trait.MODEL) and isinstance(value, str | dict):
            _check_model(key, settings[key])
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        location = [str(part) for part in problem["loc"]]
        key = ".".join(location[: 2 if location[0] in SECTIONS else 1])
        cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        found = reprlib.repr(problem["input"])
        raise UserError(f"{settings[key].origin}: {key} is {found}: {cause}") from error


def _check_model(key: str, setting: Setting) -> None:
    """Apart from the rest, whose errors quote the value: an endpoint's may hold a key."""
    try:
        TypeAdapter(ModelSource).validate_python(setting.value)
    except UserError as error:
        raise UserError(f"{setting.origin}: {key}: {error}") from None


def _check_conditions(config: Config, settings: Layer) -> None:
    defaults = Config()
    for switch, test, keys in CONDITIONS:
        value = attrgetter(switch)(config)
        for key in () if test(value) else keys:
            if attrgetter(key)(config) != attrgetter(key)(defaults):
                shown = json.dumps(value, default=str)
                raise UserError(
                    f"{settings[key].origin}: {key} cannot apply while {switch} is {shown}"
                )


def _check_collects(config: Config, layers: Sequence[Layer]) -> None:
    """Stored episodes replace the only collection: `collect` keys beside them would do nothing."""
    if not config.train.episodes or config.rounds > 1:
        return
    for layer in dropwhile(lambda layer: "train.episodes" not in layer, layers):
        for key, (_, origin) in layer.items():
            if key.startswith("collect."):
                raise UserError(f"{origin}: {key} cannot apply while train.episodes is set")

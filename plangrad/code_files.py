"""The files of a user's code: some modules, and all the user's modules that they import."""

import ast
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from plangrad.files import digest, file_digest

STANDARD_LIBRARY = sysconfig.get_path("stdlib")
LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


def files_identity(modules: Iterable[str]) -> str | None:
    """Installed libraries are not followed, unless one of `modules` belongs to them."""
    waiting = list(modules)
    packages = {name.partition(".")[0] for name in waiting}
    files: set[Path] = set()
    while waiting:
        name = waiting.pop()
        for module, file in _source_files(name, trusted=name.partition(".")[0] in packages):
            if file not in files:
                files.add(file)
                waiting += _imported_by(module, file)
    contents = sorted(file_digest(file)[:16] for file in files)
    return digest(contents) if len(contents) > 1 else next(iter(contents), None)


def is_installed(path: Path) -> bool:
    """By the folder's name, since another environment's libraries can be on the path too."""
    return path.is_relative_to(STANDARD_LIBRARY) or not LIBRARY_FOLDERS.isdisjoint(path.parts)


def _source_files(name: str, *, trusted: bool) -> Iterator[tuple[str, Path]]:
    """A module and the packages above it, found without importing any of them."""
    top, *parts = name.split(".")
    try:
        spec = None if top == "plangrad" else find_spec(top)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    origins = [Path(spec.origin)] if spec.has_location and spec.origin else []
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    if not trusted and any(map(is_installed, origins + folders)):
        return
    yield from ((top, origin) for origin in origins)
    for depth in range(1, len(parts) + 1):
        for stem in (folder.joinpath(*parts[:depth]) for folder in folders):
            for file in filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))):
                yield ".".join([top, *parts[:depth]]), file


def _imported_by(module: str, file: Path) -> Iterator[str]:
    """Also what its functions import only when they are called."""
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    with suppress(SyntaxError, ValueError):  # A compiled extension has no source to read.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) + 1 - node.level] if node.level else []
                source = [*above, *filter(None, [node.module])]
                yield from (".".join([*source, alias.name]) for alias in node.names)
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
                yield from (str(a.value) for a in node.args[:1] if isinstance(a, ast.Constant))

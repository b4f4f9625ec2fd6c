"""Rebuild the task pack in place: `python -m scripts.almanac`."""

from pathlib import Path

from .pack import build, render

root = Path(__file__).resolve().parents[2]
for path, text in render(build()).items():
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text, encoding="utf-8", newline="\n")
    print(f"{path}: {len(text.splitlines())} lines")

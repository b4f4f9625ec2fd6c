"""Findings for the terminal."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from plangrad.console import counted
from plangrad.eval.diagnosis.finding import Finding

MOST_FINDINGS, FIRST_LINES = 5, 3
HEALTHY = "Nothing stands out in what this run has stored."


def in_full(findings: Sequence[Finding], folder: Path, *, everything: bool = False) -> str:
    shown = findings if everything else findings[:MOST_FINDINGS]
    blocks = []
    for number, finding in enumerate(shown, 1):
        lines = [*finding.evidence, f"Try: {finding.change}"]
        if names := [example.episode for example in finding.examples]:
            lines.append(f"Open: {shlex.join(['plangrad', 'show', str(folder), *names])}")
        blocks.append("\n   ".join([f"{number}. {finding.headline}", *lines]))
    if rest := len(findings) - len(shown):
        blocks.append(f"--all adds {counted(rest, 'smaller finding')}.")
    return "\n\n".join(blocks) or HEALTHY


def first_lines(findings: Sequence[Finding], folder: Path) -> str:
    if not findings:
        return HEALTHY
    lines = [f"{n}. {finding.headline}" for n, finding in enumerate(findings[:FIRST_LINES], 1)]
    lines.insert(1, f"   Try: {findings[0].change}")
    command = shlex.join(["plangrad", "diagnose", str(folder)])
    return "\n".join([*lines, f"`{command}` has the evidence, and episodes to open."])

"""Writes a run's report, with what training made of its episodes."""

from pathlib import Path

from plangrad.eval.report.content import gather
from plangrad.eval.report.page import render_page
from plangrad.eval.runs import Run
from plangrad.files import atomic
from plangrad.pipelines.analysis.lessons import explanation, lessons_of

REPORT = "report.html"


def write_report(run: Run) -> Path:
    page = render_page(gather(run, lessons_of(run), explanation(run)))
    with atomic(run.folder / REPORT) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return run.folder / REPORT

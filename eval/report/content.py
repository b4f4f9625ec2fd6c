"""All that a report says, gathered from the run's folder."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from plangrad.eval.comparison import Contender, compare
from plangrad.eval.conduct import CAUSES, Conduct, UsualTools, usual_tools
from plangrad.eval.diagnosis import diagnose
from plangrad.eval.diagnosis.text import HEALTHY, MOST_FINDINGS
from plangrad.eval.estimate_table import described
from plangrad.eval.estimates import estimates_of
from plangrad.eval.outlines import place_of
from plangrad.eval.picking import Lessons, count_episodes
from plangrad.eval.report import families, sampling
from plangrad.eval.report.browser import Source, browser_data
from plangrad.eval.report.curves import charts
from plangrad.eval.runs import Run, public_name
from plangrad.eval.table import has_scores
from plangrad.reward.audit.result import read_audit

MOST_TOOLS = 12


def gather(run: Run, lessons: Lessons, explanation: str) -> dict[str, Any]:
    """`explanation` says how the run's returns became its `lessons`."""
    findings = diagnose(run)[:MOST_FINDINGS]
    examples = [example for finding in findings for example in finding.examples]
    studies = {
        split: {
            name: sampling.study(run, found.folder, split, name, examples)
            for name, found in by_name.items()
        }
        for split, by_name in reversed(run.evaluations.items())
    }
    evaluated = [study for by_name in studies.values() for study in by_name.values()]
    collected = list(sampling.collected(run, lessons, examples))
    sampled = {source.name: _conduct(source) for source in collected if source.groups}
    usual = usual_tools([*sampled.values(), *(study.conduct for study in evaluated)])
    if studies:
        basis = next(iter(studies))
        conducts = {name: study.conduct for name, study in studies[basis].items()}
        sources = {name: study.source.name for name, study in studies[basis].items()}
    else:
        names = list(sampled)
        basis, conducts = "", {name: sampled[name] for name in names[:1] + names[-1:]}
        sources = {name: name for name in conducts}
    sets = {split: _results(by_name) for split, by_name in studies.items()}
    browser = browser_data([*(study.source for study in evaluated), *collected], usual)
    return {
        "name": run.folder.resolve().name,
        "model": public_name(run.config.get("model", {}).get("name", "")),
        "config": run.config,
        "rounds": sum(output.manifest.complete for output in run.of_kind("train")),
        "unfinished": [run.name(o.folder) for o in run.outputs if not o.manifest.complete],
        "missing": [item.name for item in run.collections if item.episodes is None],
        "collected": sum(count_episodes(c.episodes) for c in run.collections if c.episodes),
        "findings": findings,
        "healthy": HEALTHY,
        "sets": sets,
        "estimates": described(estimates_of(run.estimates)) if run.estimates else None,
        "training": families.in_training([*filter(None, map(place_of, run.collections))]),
        "charts": charts(run, sets[basis]["figures"] if basis else {}),
        "audit": read_audit(run.folder),
        "basis": basis,
        "conducts": conducts,
        "sources": sources,
        "tools": _tools(conducts),
        "failures": _failures(conducts, usual),
        "browser": browser | {"explanation": explanation},
    }


def _conduct(source: Source) -> Conduct:
    conduct = Conduct()
    for picked in (picked for group in source.groups for picked in group):
        conduct.add(picked.episode, picked.correct)
    return conduct


def _results(studies: Mapping[str, sampling.Study]) -> dict[str, Any]:
    """The last checkpoint is set against the one before it."""
    figures = {name: study.evaluation.figures() for name, study in studies.items()}
    pair = [Contender(name, [study.evaluation]) for name, study in studies.items()][-2:]
    graded = [{item.task.id for item in side.seeds[0].graded} for side in pair]
    comparable = len(pair) == 2 and graded[0] & graded[1]
    last = pair[-1].name
    return {
        "figures": figures,
        "has_scores": has_scores(figures.values()),
        "source": studies[last].source.name,
        "by_family": figures[last]["by_family"],
        "families": families.weakest_first(figures[last]["by_family"]),
        "comparison": compare(pair)["comparisons"][0] if comparable else None,
    }


def _tools(conducts: Mapping[str, Conduct]) -> dict[str, Any]:
    calls = sum((conduct.calls for conduct in conducts.values()), Counter[str]())
    rates = [n / conduct.episodes for conduct in conducts.values() for n in conduct.calls.values()]
    names = [name for name, _ in calls.most_common(MOST_TOOLS)]
    return {"names": names, "others": len(calls) - len(names), "top": max(rates, default=1)}


def _failures(conducts: Mapping[str, Conduct], usual: UsualTools) -> list[dict[str, Any]]:
    counts = {name: conduct.causes(usual) for name, conduct in conducts.items()}
    return [
        {"cause": cause, "meaning": meaning, "counts": {n: c[cause] for n, c in counts.items()}}
        for cause, meaning in CAUSES.items()
        if any(found[cause] for found in counts.values())
    ]

"""Measurements that train no planner of their own: judges, the grader, logs and speed."""

import json
from pathlib import Path
from typing import Any

from plangrad.eval.table import markdown_table
from plangrad.files import write_json
from plangrad.reward.audit.result import Audit
from scripts.figures.tables import as_markdown, rows_of
from scripts.figures.workspace import Workspace

HOTPOTQA = "hotpotqa/hotpotqa_train.json", "hotpotqa/hotpotqa_train_corpus.json"
SQUAD = "squad_dev/dev-v1.1.paragraphs.jsonl"
LOGS = {
    "τ-bench": "tau_bench/gpt-4o-airline.trial0.json",
    "Reflexion": "reflexion_react_logs/100_questions_5_trials.txt",
}
LONG_EPISODES = 4
FEW_LAYERS = "--layers=2"


def printed(work: Workspace, command: str) -> str:
    """For a module that prints its own table."""
    return as_markdown(work.module(*command.split()))


def judge(work: Workspace) -> str:
    tasks, corpus = (work.data / name for name in HOTPOTQA)
    raters = {"the reranker": [], "flan-t5-base": ["score.reranker=null", "model.dtype=bfloat16"]}
    command = "audit", tasks, f"tools.corpus={corpus}"
    columns = [
        _audited(Audit.model_validate_json(work.module("plangrad", *command, *settings, "--json")))
        for settings in raters.values()
    ]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return markdown_table([["figure", *raters], *rows])


def _audited(audit: Audit) -> dict[str, str]:
    found = audit.judge
    assert found and found.labelled and found.swapped
    cells = {}
    for name, steps in (("labelled", found.labelled), ("swapped", found.swapped)):
        cells[f"AUROC on {name} steps"] = f"{steps.judge}"
        cells[f"less that of word overlap, on {name} steps"] = f"{steps.difference:+.2f}"
    nearest = max(audit.cheats, key=lambda cheat: cheat.gain.value)
    return cells | {
        "calibration error": f"{found.calibration_error}",
        "correlation with length": f"{found.length_correlation}",
        "gain from a padded result": f"{found.padding_gain}",
        "gain of the best cheat": f"{nearest.gain:+.3f}",
    }


def grader(work: Workspace) -> str:
    command = "scripts.grader_agreement", work.data / "nq301", "--judge"
    *rules, base = rows_of(work.module(*command))
    *_, large = rows_of(
        work.module(*command, "score.judge=google/flan-t5-large", "model.dtype=bfloat16")
    )
    base[0], large[0] = (f"`is_correct`, then flan-t5-{size}" for size in ("base", "large"))
    return markdown_table([*rules, base, large])


def search(work: Workspace) -> str:
    return as_markdown(work.module("scripts.search_recall", work.data / SQUAD))


def _imported(work: Workspace, log: Path) -> str:
    out = f"import-{log.stem}"
    work.module("plangrad", "import", log, "--out", out)
    return out


def published_logs(work: Workspace) -> str:
    keys = ["episodes", "tasks", "duplicates", "steps", "tool_calls", "right", "rejected"]
    rows = [["log", *(key.replace("_", " ") for key in keys)]]
    for name, log in LOGS.items():
        folder = _imported(work, work.data / log)
        counts = json.loads(work.module("plangrad", "stats", folder, "--json"))
        rows.append([name, *(f"{counts[key]:,}" for key in keys)])
    return markdown_table(rows)


def long_tokens(work: Workspace) -> str:
    folder = _imported(work, work.data / LOGS["τ-bench"])
    return printed(work, f"scripts.benchmarking.counting {folder}")


def _time_logs(work: Workspace, name: str, episodes: list[Any], *options: str) -> str:
    log = work.folder / f"{name}.json"
    write_json(log, episodes[:LONG_EPISODES])
    return as_markdown(
        work.module("scripts.benchmarking.long_logs", _imported(work, log), *options)
    )


def _tau_bench(work: Workspace) -> list[Any]:
    return list(json.loads((work.data / LOGS["τ-bench"]).read_bytes()))


def long_logs(work: Workspace) -> str:
    return _time_logs(work, "first-logs", _tau_bench(work), FEW_LAYERS)


def long_logs_whole(work: Workspace) -> str:
    by_length = sorted(_tau_bench(work), key=lambda episode: len(json.dumps(episode["traj"])))
    return _time_logs(work, "shortest-logs", by_length)


def _benchmark(work: Workspace, *options: str) -> Any:
    return json.loads(work.module("scripts.benchmarking", "--json", "--repeats=1", *options))


def _timing(figures: dict[str, Any]) -> list[str]:
    seconds = (f"{figures[side]:.1f}" for side in ("seconds", "peer_seconds"))
    return [*seconds, f"{figures['speedup']:.1f}×"]


def speed_long(work: Workspace) -> str:
    found = _benchmark(work, FEW_LAYERS, "--workloads", "planner", "long")
    rows = [[f"`{name}`", *_timing(figures)] for name, figures in found.items()]
    return markdown_table([["workload", "ours (s)", "TRL (s)", "ratio"], *rows])


def speed(work: Workspace, workload: str) -> str:
    found = _benchmark(work, f"--workloads={workload}")[workload]
    rows = [["phase", "ours (s)", "TRL (s)", "ratio", "share of the floor"]]
    phases = found["phases"] | {"whole, with a first update": found["with_first_update"]}
    for name, phase in phases.items():
        rows.append([name, *_timing(phase), f"{phase['floor_share']:.0%}"])
    memory = f"{found['peak_mb']:,.0f} MB against {found['peer_peak_mb']:,.0f} MB"
    note = f"Peak memory is {memory} ({found['peer']}), at {found['gflops']:.0f} GFLOP/s."
    return f"{markdown_table(rows)}\n\n{note}"


def families(work: Workspace) -> str:
    """The command's table of what each family supports is in docs/models.md."""
    lines = work.module("tests.lm.families").splitlines()
    return as_markdown("\n".join(line for line in lines if not line.startswith("|")))

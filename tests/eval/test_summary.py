import json

from plangrad.eval.summary import evaluate, summarise
from plangrad.eval.table import render
from tests.episodes import call, episode
from tests.servers import completion, serve, status
from tests.tiny import write_jsonl


def test_five_outages_in_fifty_are_errors_and_not_wrong_answers():
    endings = ["outage"] * 5 + ["answered"] * 45
    figures = evaluate(episode(name=str(n), ending=e) for n, e in enumerate(endings)).figures()
    assert (figures["correct"], figures["total"], figures["errors"]) == (45, 45, 5)


def test_figures_by_family_and_paired_by_task():
    def run(answers):
        steps = call(), call(ok=False, error="bad")
        return [
            episode(*steps, name=str(n), answer=answer, family="a|b" if n < 3 else "c")
            for n, answer in enumerate(answers)
        ]

    before, after = run(["42", "1", "1", "1"]), run(["1", "42", "42", "42"])[::-1]
    summary = summarise({"base": {"suite": evaluate(before)}, "final": {"suite": evaluate(after)}})
    final, paired = summary["final"]["suite"], summary["differences"]["final - base"]["suite"]
    assert (final["turns"], final["tool_success"], final["parse_rate"]) == (3, 0.5, 1)
    assert (final["by_family"]["a|b"]["correct"], final["by_family"]["a|b"]["total"]) == (2, 3)
    assert (paired["difference"], paired["won"], paired["lost"]) == (0.5, 3, 1)
    assert r"| a\|b " in render(summary)


def test_the_judge_grades_the_tasks_that_have_no_gold_and_no_others(cli, finished_run, tmp_path):
    rows = [{"query": "Is red warm?", "answer": "yes"}, {"query": "Is amber warm?"}]
    suite = write_jsonl(tmp_path / "mine.jsonl", rows)
    overrides = f"eval.checkpoint={finished_run}", f"eval.suite={suite}"
    for judge, expected in (([], (2, 1, 0)), (["score.judge_answers=never"], (1, 0, 1))):
        cli("eval", *overrides, *judge)
        figures = json.loads((tmp_path / "run/summary.json").read_text())["final"]["suite"]
        assert (figures["total"], figures["judged"], figures["ungraded"]) == expected


def test_a_judge_outage_is_an_error_that_a_rerun_retries(cli, finished_run, tmp_path):
    suite = write_jsonl(tmp_path / "open.jsonl", [{"query": "Is red warm?"}])
    with serve(status(503), completion("yes")) as server:
        judge = [f"score.judge.url={server.url}", "score.judge.model=m", "score.judge.retries=0"]
        overrides = [f"eval.checkpoint={finished_run}", f"eval.suite={suite}", *judge]
        assert "run again" in cli("eval", *overrides, status=2)
        assert "1 of 1 correct" in cli("eval", *overrides)

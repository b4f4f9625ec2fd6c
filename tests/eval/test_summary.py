from plangrad.eval.summary import evaluate, summarise
from plangrad.eval.table import render
from tests.episodes import call, episode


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

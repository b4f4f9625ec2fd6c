"""The report in a real browser, on a narrow screen. No page may complain or make a request."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from plangrad.eval.runs import Run
from plangrad.manifest import Manifest
from plangrad.pipelines.analysis.inspection import write_report
from plangrad.records import Episode
from plangrad.store import shard_path, write_shard
from scripts.screenshot import chromium, find_chromium
from tests.episodes import call, episode
from tests.stored import ATTACK, answers, attempts, healthy, plant, walk, write_run

pytestmark = pytest.mark.skipif(
    not (find_chromium() or os.environ.get("CI")), reason="needs chromium on PATH"
)
WIDTH = 320


@pytest.fixture(scope="module")
def window():
    with chromium() as browser:
        yield browser.new_context(viewport={"width": WIDTH, "height": 700})


@pytest.fixture
def visit(window):
    page, requests, complaints = window.new_page(), set(), []
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(str(what)))

    def open_report(folder, address=""):
        page.goto((folder / "report.html").as_uri() + address)
        return page

    yield open_report
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    page.close()
    assert (len(requests), complaints) == (1, [])


def reported(folder):
    return write_report(Run(folder)).parent


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    """Two rounds, of which the second has a family that is never right."""
    first = [*healthy(), *attempts("odd", "dates", 1, steps=[call(output="zeppelin")])]
    joins = [item for n in range(4) for item in attempts(f"j{n}", "joins", 0, round=2)]

    def evaluated(right, stalled):
        found = answers(right, 12)
        for n, item in enumerate(found):
            task = item.task.model_copy(update={"family": "early" if n < 6 else "late"})
            ending = "forced" if n >= 12 - stalled else item.ending
            found[n] = item.model_copy(update={"task": task, "ending": ending})
        return found

    sides = {"base": evaluated(0, 5), "warmstart": evaluated(4, 0), "final": evaluated(8, 2)}
    folder = tmp_path_factory.mktemp("rounds")
    return reported(write_run(folder, first, [*healthy(round=2), *joins], trained={}, **sides))


def state(page):
    return page.evaluate("""() => [
        [...document.querySelectorAll("input, select")].map((control) => control.value),
        ...["count", "detail", "pair"].map((id) => document.getElementById(id).textContent),
    ]""")


def test_each_view_has_an_address_that_a_link_a_reload_and_back_return_to(rounds, visit):
    page = visit(rounds)
    steps = [
        lambda: page.select_option("#source", "round-1"),
        lambda: page.select_option("#family", "dates"),
        lambda: page.locator("#search").press_sequentially("s-3"),
        lambda: page.locator("#list button").nth(4).click(),
        lambda: page.select_option("#pair-before", "base"),
        lambda: page.select_option("#pair-query", "heldout/q9"),
    ]
    seen = []
    for step in steps:
        seen.append((page.url, state(page)))
        step()
    page.click("nav >> text=Results")
    page.go_back()
    last = page.url, state(page)
    assert len({str(content) for _, content in [*seen, last]}) == len(steps) + 1
    assert "r1/dates-3/4" in last[1][2] and last[1][3].count("Query 9?") == 2
    page.reload()
    assert state(page) == last[1]
    for earlier in reversed(seen):
        page.go_back()
        assert (page.url, state(page)) == earlier
    page.goto("about:blank")
    page.goto(last[0])
    assert state(page) == last[1]
    expect(page.locator("#pairs h2")).to_be_in_viewport()


def test_an_address_of_something_absent_says_so(rounds, visit):
    page = visit(rounds, "#episodes?family=gone&episode=r9/x")
    assert page.input_value("#family") == "gone"
    assert "does not hold r9/x" in page.inner_text("#detail")


def test_search_looks_in_every_round_and_at_families(rounds, visit):
    page = visit(rounds)
    for words, count in (("ZEPPELIN", 7), ("joins", 32), ("late query", 18)):
        page.fill("#search", words)
        assert page.inner_text("#count").startswith(f"{count} of ")
    page.select_option("#source", "round-2")
    page.click("text=18 more without the filters")
    assert page.inner_text("#count").startswith("18 of ") and not page.input_value("#source")


def test_findings_families_and_failures_link_to_just_their_episodes(rounds, visit):
    page = visit(rounds)
    assert "joins was right in 0 of 32" in page.locator("main h3").first.inner_text()
    page.locator("#findings summary").first.click()
    page.locator("#findings a").first.click()
    expect(page.locator("#detail .question")).to_be_in_viewport()
    assert "r2/j0/0" in page.inner_text("#detail")
    assert "This group was not trained on" in page.inner_text("#detail")

    families = page.locator("#families article").first
    assert families.locator("th").all_inner_texts() == ["late", "early"]
    assert "2/6" in families.inner_text()
    assert families.locator("svg").first.bounding_box()["width"] > 0.7 * WIDTH
    families.locator("a").first.click()
    assert page.inner_text("#count").startswith("6 of ")

    links = page.locator("#conduct tr", has_text="out of turns").locator("a")
    for link, (count, source) in zip(links.all(), [(5, "base"), (2, "final")], strict=True):
        link.click()
        assert page.inner_text("#count").startswith(f"{count} of ")
        assert page.input_value("#source") == f"{source} on heldout"


def test_the_tree_keeps_the_open_episode_and_shows_each_steps_mean(rounds, visit):
    page = visit(rounds, "#episodes?episode=r1/odd/5")
    own = re.search(r"advantage (\S+)", page.inner_text("#detail .figures"))[1]
    shared = page.locator(".tree button.open").first
    assert re.search(rf"0 of 7 right\s+return -0.01 · advantage {own}", shared.inner_text())
    shared.click()
    assert "r1/odd/5" in page.inner_text("#detail") and page.locator(".chosen").count() == 1
    page.locator(".tree button:not(.open)").first.click()
    assert "r1/odd/0" in page.inner_text("#detail")
    assert "less the mean of its group" in page.text_content("#detail")


def test_an_environments_long_episodes_fit_and_open(tmp_path, visit):
    ways = ["RRR", "LR" * 20 + "RRR", "LR" * 19 + "L" * 22, "RL" * 30]
    episodes = [walk(f"{t}/{n}", t, way) for t in "ab" for n, way in enumerate(ways)]
    sides = {"base": [walk("c", "c", ways[1])], "final": [walk("c", "c", ways[0])]}
    page = visit(
        reported(write_run(tmp_path, episodes, trained={}, **sides)), "#episodes?episode=a/1"
    )
    assert page.locator("#detail .steps > li").count() == 43
    assert page.locator("#detail").bounding_box()["height"] < 2000
    assert page.locator(".tree button").count() < 20 and "37 more steps" in page.inner_text(".tree")
    page.locator(".tree button.open").last.click()
    expect(page.locator("#detail .chosen .result")).to_have_text("You are at 3.")
    expect(page.locator("#detail .chosen .figures")).to_contain_text("paid -1")
    assert page.inner_text("#list [aria-current] > span") == "… Corridor a."
    assert page.get_attribute("#pair-query optgroup", "label") == "Won (1)"
    assert "training +40" in page.inner_text("#curves")


def test_an_unfinished_run_opens(tmp_path, visit):
    run = write_run(tmp_path, healthy(), healthy(round=2))
    shutil.rmtree(run / "round-2/scores")
    Manifest(kind="collect").write(run / "round-2/episodes")
    page = visit(reported(run), "#episodes?source=round-2")
    assert "unfinished: round-2/episodes" in page.inner_text("main")
    assert page.inner_text("#count") == "144 of 288 episodes"
    assert "advantage" not in page.inner_text("#detail")


def test_an_import_opens(tmp_path, visit):
    logs = [episode(call(), name=f"log/{n}", answers=()) for n in range(5)]
    logs = [item.model_copy(update={"logged_outcome": n % 2}) for n, item in enumerate(logs)]
    write_shard(shard_path(tmp_path, 0), Episode, logs)
    Manifest(kind="collect").seal(tmp_path, {})
    page = visit(reported(tmp_path), "#episodes?outcome=right")
    assert page.inner_text("#count") == "2 of 5 episodes"
    page.click("#detail summary")
    expect(page.locator("#detail details pre")).to_have_text("What is it?")


def test_a_real_run_opens_and_its_text_stays_text(out, visit):
    name = plant(out)
    page = visit(reported(out))
    listed, detail = page.locator("#list button"), page.locator("#detail")
    first = detail.inner_text()
    listed.first.focus()
    page.keyboard.press("ArrowDown")
    assert first != detail.inner_text() and "advantage" in detail.inner_text()
    roots = page.locator(".tree > ul > li > button:first-child").all_inner_texts()
    assert sum(int(re.search(r"of (\d+) right", root)[1]) for root in roots) == 8

    page.select_option("#source", "round-1")
    page.fill("#search", "ONERROR")
    page.keyboard.press("Enter")
    assert listed.count() == 1 and name in detail.inner_text() and ATTACK in detail.text_content()
    detail.locator("summary").first.click()
    assert "<|start|>user\nIs " in detail.locator("details pre").inner_text()
    page.locator("#families a", has_text="onerror").click()
    assert page.input_value("#family") == ATTACK and listed.count() == 1
    assert page.title() == "run · plangrad" and page.locator("img").count() == 0

    curve = page.locator("#curves figure").first
    assert re.search(r"warm start \S+, training \S+", curve.inner_text())
    assert {"base", "warmstart", "final"} <= set(curve.locator("text").all_text_contents())

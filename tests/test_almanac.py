"""The built-in task pack is frozen, can be rebuilt, can be solved and is a fair test."""

import hashlib
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from plangrad.data.search import Corpus
from plangrad.records import ANSWER, ESCALATE, Demonstration, Document, Task
from plangrad.reward.grading import is_correct
from plangrad.rollout.executor import Executor
from plangrad.rollout.tools.calculator import Calculator
from plangrad.rollout.tools.python import Python
from plangrad.rollout.tools.scrape import Scrape
from plangrad.rollout.tools.search import Search
from scripts.almanac.families import FAMILIES
from scripts.almanac.pack import WORDINGS, build, render

ROOT = Path(__file__).parents[1]
PACK = ROOT / "configs" / "almanac"
FROZEN = {
    "suite": "787616ec7b94fd711bd6ea36ce6ec3c7db00b75e935aeb5c6e7b48d3157e30dc",
    "heldout": "abbaa678c786ff5847c7a233923c8186e428d72d8c55fe0ee36f2cf4caa038cd",
}
POOLS = [("train", "demonstrations"), ("dev", "dev-free"), ("heldout", "suite")]


def read(path, record):
    return [record.model_validate_json(line) for line in path.read_bytes().splitlines()]


def tasks(*splits):
    return [task for split in splits for task in read(PACK / f"{split}.jsonl", Task)]


def mentions(text, phrase):
    return re.search(rf"(?<![\w-]){re.escape(phrase)}(?![\w-])", text, re.IGNORECASE) is not None


def pattern_of(template):
    """Matches the template with a number or a few words in each slot, whatever the punctuation."""
    number, words = r"\d+", r"\w+( \w+){0,4}"
    pattern = " ".join(re.findall(r"[\w{}]+", template.lower()))
    return re.compile(
        re.sub(r"{\w+}", lambda slot: number if len(slot[0]) == 3 else words, pattern)
    )


def fits(pattern, query):
    return pattern.fullmatch(" ".join(re.findall(r"\w+", query.lower()))) is not None


@pytest.fixture(scope="module")
def pack():
    return build()


@pytest.fixture(scope="module")
def executor():
    corpus = Corpus(read(PACK / "corpus.jsonl", Document))
    tools = [Search(corpus, hits=2), Scrape(corpus), Calculator(), Python(timeout_s=10)]
    executor = Executor(tools, timeout_s=10, max_output_chars=400)
    yield executor
    executor.close()


@pytest.mark.parametrize("split", FROZEN)
def test_the_test_sets_are_frozen(split):
    assert hashlib.sha256((PACK / f"{split}.jsonl").read_bytes()).hexdigest() == FROZEN[split]


def test_the_builder_reproduces_the_committed_files(pack):
    stale = [
        path for path, text in render(pack).items() if (ROOT / path).read_bytes() != text.encode()
    ]
    assert not stale


@pytest.mark.parametrize(("split", "size"), [("train", 1496), ("dev", 96), ("heldout", 200)])
def test_any_eight_tasks_in_a_row_cover_every_family(split, size):
    families = [task.family for task in tasks(split)]
    assert families == list(FAMILIES) * (size // 8)


def test_the_suite_and_demonstrations_cover_every_family(pack):
    suite = Counter(task.family for task in tasks("suite"))
    assert suite.total() == 50
    assert {suite[family] for family in FAMILIES} == {6, 7}
    demonstrated = Counter(item.task.family for item in pack.splits["demonstrations"])
    assert demonstrated.total() == 32
    assert min(demonstrated[family] for family in FAMILIES) >= 3


@pytest.mark.parametrize("split", [split for pool in POOLS for split in pool])
def test_the_tools_lead_from_each_query_to_its_gold(pack, executor, split):
    for item in pack.splits[split]:
        task, (*calls, last) = item.task, item.solution.actions
        known, observation = task.query, ""
        for call in calls:
            for value in looked_up_values(call):
                assert value.lower() in known.lower(), (task.query, call)
            result = executor.run(call.tool, call.input)
            assert result.ok and result.output, (task.query, call, result)
            observation = result.output
            known += f"\n{observation}"
        if task.unanswerable:
            assert last.tool == ESCALATE and not task.answers
        else:
            assert last.tool == ANSWER and len(calls) <= 3
            assert mentions(observation, last.input), (task.query, observation)
            assert is_correct(last.input, list(task.answers)), task.query


def looked_up_values(call):
    """What the planner cannot make up: a search's entity, a page's title, a sum's numbers."""
    if call.tool == "search":
        return call.input.split()[:1]
    if call.tool == "scrape":
        return [call.input]
    if call.tool == "python":
        return re.findall(r'(?<=")\w+(?=")|\d\d+', call.input)
    return [number for number in re.findall(r"[\d.]+", call.input) if number != "100"]


def test_every_evaluated_task_has_a_stored_solution():
    solutions = read(ROOT / "tests" / "data" / "almanac_solutions.jsonl", Demonstration)
    assert [s.query for s in solutions] == [t.query for t in tasks("dev", "heldout", "suite")]


def test_no_query_appears_twice(pack):
    queries = Counter(item.task.query for items in pack.splits.values() for item in items)
    assert set(queries.values()) == {1}


def test_training_dev_and_test_share_no_subject(pack):
    def owners(pool):
        items = [item for split in pool for item in pack.splits[split]]
        return {subject.owner for item in items for subject in item.problem.subjects}

    for first, second in combinations(map(owners, POOLS), 2):
        assert not first & second


def test_training_dev_and_test_never_name_the_same_page(pack):
    """Reads the text, bridge entities included, so it does not rely on the builder's books."""
    titles = sorted((p.title for p in pack.corpus if len(p.title) > 2), key=len, reverse=True)
    any_title = re.compile(rf"\b(?:{'|'.join(map(re.escape, titles))})\b".lower())

    def named(pool):
        solutions = [item.solution for split in pool for item in pack.splits[split]]
        texts = [s.query for s in solutions] + [a.input for s in solutions for a in s.actions[:-1]]
        return set(any_title.findall("\n".join(texts).lower()))

    for first, second in combinations(map(named, POOLS), 2):
        assert first and second and not first & second


def test_wording_labels_are_true():
    # A casual wording can be slots alone, and so fit anything. The next test covers those.
    wordings = {name: pattern_of(text) for name, text in WORDINGS.items() if "casual" not in name}
    trained = {task.template for task in tasks("train")} & wordings.keys()
    for task in tasks("dev", "dev-free", "heldout", "suite"):
        if task.wording == "seen":
            assert task.template in trained and fits(wordings[task.template], task.query), task
        else:
            forbidden = trained if task.template else wordings
            assert not [t for t in forbidden if fits(wordings[t], task.query)], task
    unseen = Counter(
        t.id.split("-")[0] for t in tasks("dev", "heldout", "suite") if t.wording == "unseen"
    )
    assert unseen == {"dev": 48, "suite": 26}


def frame_of(item):
    """The query's words, with a gap for each value that was filled in."""
    values = sorted((str(value).lower() for value in item.problem.slots.values()), key=len)
    filled = rf"\b(?:{'|'.join(map(re.escape, reversed(values)))})\b"
    return " ".join(re.findall(r"\w+", re.sub(filled, "_", item.task.query.lower())))


def test_training_has_no_unseen_wording_however_it_is_typed(pack):
    trained = {frame_of(item) for split in POOLS[0] for item in pack.splits[split]}
    others = [item for pool in POOLS[1:] for split in pool for item in pack.splits[split]]
    known = Counter(item.task.wording for item in others if frame_of(item) in trained)
    assert known["seen"] > 200 and known["unseen"] == 0


def test_training_is_worded_as_people_type():
    queries = [task.query for task in tasks("train")[:320] if "casual" in task.template]
    assert len(queries) == 64
    assert sum(query.islower() for query in queries) > 15
    assert sum(not query.endswith((".", "?")) for query in queries) > 15
    assert sum(len(query.split()) <= 4 for query in queries) > 3


def test_searching_for_a_two_hop_query_does_not_answer_it(pack, executor):
    items = [i for i in pack.splits["heldout"] + pack.splits["suite"] if i.task.family == "two_hop"]
    pasted = [executor.run("search", item.task.query).output for item in items]
    solved = [
        i.task.query
        for i, found in zip(items, pasted, strict=True)
        if mentions(found, i.task.answers[0])
    ]
    assert not solved, solved


def test_search_cannot_see_what_only_the_page_holds(pack):
    summaries = {page.title: page.summary for page in pack.corpus}
    for item in pack.splits["heldout"] + pack.splits["suite"]:
        if item.task.family == "read_page":
            title = item.solution.actions[1].input
            assert not mentions(summaries[title], item.task.answers[0]), item.task


def test_the_pages_lack_what_unanswerable_tasks_ask_for(pack):
    everything = " ".join(page.text for page in pack.corpus)
    gaps = [gap for kind in FAMILIES["unanswerable"] for gap in kind.choices.get("attribute", ())]
    assert gaps and not [gap for gap in gaps if mentions(everything, gap)]


@pytest.mark.parametrize(
    ("careless", "wrong_entry"),
    [
        ("Guinea population", "[Guinea-Bissau]"),
        ("Sudan capital", "[South Sudan]"),
        ("Valencia population", "[Valencia, Venezuela]"),
        ("population of Hamilton", "[Hamilton, Canada]"),
    ],
)
def test_a_careless_search_can_return_the_wrong_entry(executor, careless, wrong_entry):
    assert wrong_entry in executor.run("search", careless).output

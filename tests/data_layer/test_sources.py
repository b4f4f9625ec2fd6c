import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plangrad.config.loader import config_from, load_config
from plangrad.config.sources import Selection
from plangrad.data import read_corpus, read_demonstrations, read_tasks, source_identity
from plangrad.data import search as corpus_module
from plangrad.data.pages import MAX_PAGE_CHARS
from plangrad.data.search import Corpus
from plangrad.errors import UserError
from plangrad.files import file_digest
from plangrad.pipelines.commands.cli import main
from plangrad.pipelines.jobs.plan import plan
from plangrad.pipelines.jobs.preflight import check_inputs
from plangrad.records import Document, Task


@pytest.fixture(autouse=True)
def private_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    elif isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    else:
        path.write_text(json.dumps(content, indent=1))
    return path


def actions(demonstration):
    return [(action.tool, action.input) for action in demonstration.actions]


def gsm8k(n):
    solution = f"He has <<{n}={n}>>{n}, so <<{n}*500={n * 500}>>{n * 500}.\n#### {n * 500:,}"
    return {"question": f"How many pins fill {n} tins of 500?", "answer": solution}


def squad(n):
    answers = [{"text": f"Port{n}", "answer_start": 0}]
    qas = [
        {"id": f"{n}{k}", "question": f"What is Isle{n}'s {k}?", "answers": answers} for k in "ab"
    ]
    paragraph = {"context": f"Port{n} is the capital of Isle{n}.", "qas": qas}
    return {"title": f"Isle{n}_%28land%29", "paragraphs": [paragraph]}


def hotpot(n):
    return {
        "_id": f"h{n}",
        "question": f"Where was the author of Tale{n} born?",
        "answer": f"Town{n}",
        "type": "bridge",
        "supporting_facts": [[f"Tale{n}", 0], [f"Tale{n}", 1], [f"Poet{n}", 0]],
        "context": [
            [f"Tale{n}", [f"Tale{n} is a book.", f" Poet{n} wrote it."]],
            [f"Poet{n}", [f"She came from Town{n}."]],
            ["Moss", ["Moss is green."]],
        ],
    }


def musique(n):
    record = hotpot(n)
    paragraphs = [
        {"title": title, "paragraph_text": "".join(text), "is_supporting": title != "Moss"}
        for title, text in record["context"]
    ]
    shared = {key: record[key] for key in ("question", "answer")}
    return shared | {"id": f"2hop__{n}", "paragraphs": paragraphs, "answerable": True}


def test_gsm8k_gives_the_final_number_and_its_calculations(tmp_path):
    stray = {"question": "Why?", "answer": "It is <<1+1=2>>2, and one more.\n#### 3"}
    path = save(tmp_path / "a.jsonl", [gsm8k(4), stray, {"question": "?", "answer": "#### Hi"}])
    assert [task.answers for task in read_tasks(path)] == [("2,000",), ("3",), ("#### Hi",)]
    (only,) = read_demonstrations(path)
    assert actions(only) == [("calculator", "4*500"), ("answer", "2000")]


def test_the_three_layouts_of_squad_agree(tmp_path):
    article = squad(1)
    (paragraph,) = article["paragraphs"]
    shared = {"title": article["title"], "context": paragraph["context"]}
    hub = [qa | shared | {"answers": {"text": ["Port1"]}} for qa in paragraph["qas"]]
    for path in (
        save(tmp_path / "own.json", {"version": "1.1", "data": [article]}),
        save(tmp_path / "lines.jsonl", [shared | paragraph]),
        save(tmp_path / "hub.parquet", hub),
    ):
        title = "Isle1 (land)"
        details = {"answers": ("Port1",), "template": title, "evidence": (title,)}
        assert read_tasks(path)[1:] == [Task(id="1b", query="What is Isle1's b?", **details)]
        assert read_corpus(path) == [Document(title=title, text=paragraph["context"])]
        assert actions(read_demonstrations(path)[0])[-1] == ("answer", "Port1")


def test_multi_hop_layouts_give_evidence_pages_and_hops(tmp_path):
    own = [hotpot(1), hotpot(2)]
    hub = [
        record
        | {
            name: {"title": [t for t, _ in record[name]], second: [v for _, v in record[name]]}
            for name, second in (("context", "sentences"), ("supporting_facts", "sent_id"))
        }
        for record in own
    ]
    pages = read_corpus(save(tmp_path / "corpus.json", dict(own[0]["context"] + own[1]["context"])))
    assert [page.title for page in pages] == ["Tale1", "Poet1", "Moss", "Tale2", "Poet2"]
    for path, family in (
        (save(tmp_path / "own.json", own), "bridge"),
        (save(tmp_path / "hub.parquet", hub), "bridge"),
        (save(tmp_path / "musique.jsonl", [musique(1), musique(2)]), "2hop"),
    ):
        task = read_tasks(path)[0]
        assert (task.evidence, task.family) == (("Tale1", "Poet1"), family)
        assert read_corpus(path) == pages
        hops = [("scrape", "Tale1"), ("scrape", "Poet1"), ("answer", "Town1")]
        assert actions(read_demonstrations(path)[0])[1:] == hops


def test_each_layout_marks_unanswerable_questions(tmp_path):
    hub = {"title": "A", "context": "B", "question": "C"}
    rows = [musique(1) | {"answerable": False}, hub | {"answers": {"text": [], "answer_start": []}}]
    assert all(task.unanswerable for task in read_tasks(save(tmp_path / "a.jsonl", rows)))


def test_a_mapped_column_beats_the_usual_names(tmp_path):
    path = save(tmp_path / "a.csv", "Export\nFrage;Die Lösung;gold;prompt\nWer?;007;no;no\n")
    columns = {"query": "frage", "answers": "Die Lösung"}
    (task,) = read_tasks(Selection(path=path, columns=columns))
    assert (task.query, task.answers) == ("Wer?", ("007",))
    for wrong, cause in (
        ({"answers": "Ziel"}, "no column named Ziel"),
        ({"gold": "x"}, "not gold"),
    ):
        with pytest.raises(UserError, match=cause):
            read_tasks(Selection(path=path, columns=columns | wrong))


def test_parts_are_disjoint_whole_and_blind_to_the_order_of_the_file(tmp_path):
    articles = [squad(n) for n in range(10)]

    def part(*cut, order=1):
        path = save(tmp_path / "a.json", {"data": articles[::order]})
        return read_tasks(Selection(path=path, part=cut, by="template"))

    first, second = part(0, 0.7), part(0.7, 1)
    assert (len(first), len(second)) == (14, 6)
    assert not {task.template for task in first} & {task.template for task in second}
    assert part(0, 0.7, order=-1) == first
    with pytest.raises(UserError, match="holds none"):
        part(0, 0.01)


def test_a_folder_gives_the_files_of_a_split(tmp_path):
    for name, n in (("train-0", 1), ("train-1", 2), ("x_dev_v1", 3), ("constraints", 4)):
        save(tmp_path / "data" / f"{name}.jsonl", [gsm8k(n)])

    def golds(**options):
        return [t.answers[0] for t in read_tasks(Selection(path=tmp_path / "data", **options))]

    assert golds(split="train") == ["500", "1,000"]
    assert golds(split="train", limit=1) == ["500"]
    assert golds(split="validation") == ["1,500"]
    for options, cause in (({}, "train and dev files"), ({"split": "test"}, "no file of this")):
        with pytest.raises(UserError, match=cause):
            golds(**options)


def test_a_copy_of_a_hub_data_set_is_read_by_its_card(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hf")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    folder = tmp_path / "set"
    save(folder / "one" / "a.csv", "question,answer\nWho?,007\nWhat?,NA\n")
    save(folder / "two" / "a.csv", "question,answer\nOther?,1\n")
    subset = "- config_name: {0}\n  data_files:\n  - split: test\n    path: {0}/*\n"
    save(folder / "README.md", f"---\nconfigs:\n{subset.format('one')}{subset.format('two')}---\n")
    tasks = read_tasks(Selection(path=folder, subset="one", split="test"))
    assert [task.answers for task in tasks] == [("007",), ("NA",)]
    with pytest.raises(UserError, match="one of test"):
        read_tasks(Selection(path=folder, subset="one", split="train"))
    with pytest.raises(UserError, match=r"some/set: cannot be loaded .* tasks\.folder"):
        read_tasks(Selection(hub="some/set"))


def test_identity_follows_content_and_options(tmp_path):
    path = save(tmp_path / "data" / "a.jsonl", [gsm8k(1)])
    assert source_identity(path) == f"file {file_digest(path)[:16]}"
    assert source_identity(Selection(path=path)) == source_identity(path)
    hub = [Selection(hub="a/b", **more) for more in ({}, {"split": "x"}, {"revision": "1"})]
    found = [*map(source_identity, [path, path.parent, Selection(path=path, limit=1), *hub])]
    save(path, [gsm8k(2)])
    assert len({*found, source_identity(path.parent)}) == 7


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{split: a}", "needs `path` or `hub`"),
        ("{path: a, colums: {}}", "unknown key colums"),
        ("{path: a, part: [1, 0]}", "smaller share"),
        ("{path: a, by: template}", "`by` needs `part`"),
        ("{path: a, revision: b}", "`revision` needs `hub`"),
    ],
)
def test_a_bad_mapping_gets_one_line(capsys, source, cause):
    assert main(["tasks", source]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("recipe", "files"),
    [
        ("gsm8k", {"train.jsonl": [*map(gsm8k, range(1, 41))], "test.jsonl": [gsm8k(50)]}),
        ("squad", {"dev-v1.1.json": {"data": [*map(squad, range(5))]}}),
        ("hotpotqa", {"hotpot_train_v1.1.json": [*map(hotpot, range(5))]}),
        ("musique", {"musique_ans_v1.0_train.jsonl": [*map(musique, range(5))]}),
    ],
)
def test_a_recipe_reads_a_local_copy_and_holds_its_tests_out(tmp_path, recipe, files):
    for name, content in files.items():
        save(tmp_path / "data" / name, content)
    config = load_config(recipe, [f"tasks.folder={tmp_path / 'data'}"])
    assert check_inputs(config, plan(config)) == []
    taught = read_demonstrations(config.warmstart.demonstrations)
    assert {a.tool for item in taught for a in item.actions} == {*config.tools.enabled, "answer"}


def test_with_no_hub_source_the_folder_is_where_data_paths_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(None, ["tasks.train=a.csv", "tasks.dev=/b.csv", "tasks.folder=data"])
    assert config.tasks.train.path == tmp_path / "data" / "a.csv"
    assert (str(config.tasks.dev), str(config.eval.heldout)) == ("/b.csv", "tasks.train")
    assert config_from(config.model_dump(mode="json"), "stored").tasks == config.tasks


def test_a_file_that_changes_is_read_again(tmp_path):
    for query in ("One?", "Two?"):
        path = save(tmp_path / "tasks.csv", f"query,gold\n{query},1\n")
        assert [task.query for task in read_tasks(path)] == [query]


def test_a_local_copy_needs_data_that_could_lie_in_it():
    with pytest.raises(UserError, match="names no Hub data set and no file"):
        load_config("quickstart", ["tasks.folder=data"])


def test_tasks_without_gold_need_a_judge(tmp_path):
    train = save(tmp_path / "train.csv", "query\nWho  is it?\nWhy?\n")
    suite = save(tmp_path / "suite.csv", "query,gold\nwho is it?,me\nHow?,so\n")

    def warnings(*overrides):
        config = load_config(None, [f"tasks.train={train}", f"eval.suite={suite}", *overrides])
        return "\n".join(check_inputs(config, plan(config)))

    assert "no gold answer for 2 tasks" in warnings("score.judge_answers=without_gold")
    for no_grader in ([], ["score.judge=null"]):
        with pytest.raises(UserError, match="no task has a gold answer"):
            warnings(*no_grader)


def test_a_folder_of_pages_is_cut_at_headings_and_sentences(tmp_path, monkeypatch):
    folder = tmp_path / "docs"
    long = " ".join(f"Ferry {n} leaves at noon." for n in range(100))
    save(folder / "sea_routes.txt", long)
    save(folder / "a" / "b.md", "---\nby: me\n---\n# Guide\nHi.\n## Use\n```\n# no heading\n```\n")
    save(folder / ".git" / "c.txt", "Hidden.")
    body = "The lighthouse at the cape was built of granite, and its lamp is seen from afar. " * 4
    page = f"<title>Cape</title><script>evil()</script><article><p>{body}</p></article>"
    save(folder / "d.html", f"<html>{page}</html>")
    guide, use, cape, *routes = pages = read_corpus(folder)
    assert (guide.title, guide.text) == ("Guide", "Hi.")
    assert (use.title, use.text) == ("Guide: Use", "```\n# no heading\n```")
    assert (cape.title, cape.text) == ("Cape", body.strip())
    assert " ".join(page.text for page in routes) == long
    assert all(p.title == "sea routes" and len(p.text) <= MAX_PAGE_CHARS for p in routes)
    monkeypatch.setattr("trafilatura.extract", None)
    assert read_corpus(folder) == pages


def test_an_index_is_built_once_and_again_if_damaged_or_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_module, "CACHED_FROM_CHARS", 0)
    built, build = [], corpus_module._build
    monkeypatch.setattr(corpus_module, "_build", lambda *a: built.append(1) or build(*a))
    pages = [Document(title=f"Isle {n}", text=f"Its port is P{n}. It rains.") for n in range(9)]

    def hits(documents):
        return Corpus(documents).search("port P3", 3)

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(hits, [pages] * 3)
    (entry,) = (tmp_path / "cache" / "plangrad" / "corpora").iterdir()
    built.clear()
    assert first[0].title == "Isle 3" and others == [first, hits(pages)] and not built
    (entry / "passages.starts.npy").write_text("[")
    assert hits(pages) == hits(pages) == first and len(built) == 1
    assert hits(pages[4:]) != first


def test_a_controller_with_no_critic_to_come_is_refused_before_training():
    overrides = ["controller.samples=2", "controller.value_weight=1"]
    config = load_config(None, overrides)
    with pytest.raises(UserError, match="needs a critic"):
        check_inputs(config, plan(config))
    config = load_config(None, [*overrides, "train.algorithm=ppo"])
    assert check_inputs(config, plan(config)) == []


def test_a_readme_beside_a_corpus_file_is_not_the_corpus(tmp_path):
    save(tmp_path / "data" / "README.md", "# About\nWhere these pages came from.")
    save(tmp_path / "data" / "corpus.jsonl", '{"title": "Peru", "text": "Lima."}')
    assert [page.title for page in read_corpus(tmp_path / "data")] == ["Peru"]


def test_a_demonstration_can_give_a_typed_tool_its_arguments(tmp_path):
    row = '{"query": "q", "actions": [{"tool": "stock", "input": {"sku": "A"}}]}'
    (found,) = read_demonstrations(save(tmp_path / "lessons.jsonl", row))
    assert found.actions[0].input == '{"sku": "A"}'


def test_a_missing_key_is_found_before_anything_runs():
    config = load_config(
        None, ["collect.teacher={url: 'http://localhost:1', model: m, key_variable: UNSET}"]
    )
    with pytest.raises(UserError, match="UNSET is set neither"):
        check_inputs(config, plan(config))

from plangrad.config.base import SHIPPED, is_built_in
from plangrad.config.loader import load_config


def test_a_recipes_files_are_found_and_stored_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config("twx-twc", ["tasks.dev={path: 'almanac:dev'}", "eval.suite=mine:dev"])
    assert config.tasks.train == SHIPPED / "textworld/train.jsonl"
    assert is_built_in(config.tasks.dev) and not is_built_in(config.tasks.train)
    stored = config.model_dump(mode="json")
    assert stored["tasks"]["train"] == "textworld:train" and stored["eval"]["suite"] == "mine:dev"

import os
from pathlib import Path

import pytest

from plangrad.console import say
from plangrad.secrets import redact, secret
from tests.rollout.tools.services import KEY, settings
from tests.servers import Response, serve


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SERPAPI_API_KEY", raising=False)
    monkeypatch.setattr("plangrad.secrets._handed_out", set())


@pytest.mark.parametrize(
    "content",
    [
        b"A=value-1",
        b'\xef\xbb\xbfA="value-1"\r\n',
        b"# caf\xe9\nexport A = 'value-1' # mine\n",
        "A=value-1\r\n".encode("utf-16"),
    ],
    ids=["plain", "bom", "cp1252", "utf-16"],
)
def test_dot_env_is_read_but_not_loaded_and_the_environment_wins(monkeypatch, content):
    Path(".env").write_bytes(content)
    assert secret("A") == "value-1" and "A" not in os.environ
    monkeypatch.setenv("A", "value-2")
    assert secret("A") == "value-2"
    assert redact("value-1 value-2 value-3") == "[hidden] [hidden] value-3"


def test_a_folder_named_dot_env_is_no_key_file():
    Path(".env").mkdir()
    assert secret("A") is None


@pytest.mark.parametrize("padding", [165, 280])
def test_no_part_of_a_key_echoed_in_a_401_is_left_by_a_cut(tools, monkeypatch, capsys, padding):
    monkeypatch.setenv("SERPAPI_API_KEY", KEY)
    with serve(Response({"error": "x" * padding + KEY}, 401)) as server:
        result = tools(**settings("serpapi", server)).run("search", "x")
    assert result.outage and KEY[:5] not in result.error + capsys.readouterr().err


def test_a_key_that_a_users_function_reads_by_itself_is_hidden_too(tools, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    executor = tools(enabled=[], functions=["tests.rollout.tools.own_tools:fetch"], retries=0)
    with serve(Response("", 401), Response("", 404), lambda r: Response(r.path)) as server:
        refused, missing, echoed = (executor.run("fetch", server.url) for _ in range(3))
    assert refused.outage and not missing.outage
    assert all("key=[hidden]" in text for text in (refused.error, missing.error, echoed.output))


@pytest.mark.parametrize(
    "code", ["import os\nos.environ", "import os\nos.getenv('A')", "open('.env').read()"]
)
def test_the_python_tool_sees_no_key(tools, monkeypatch, code):
    Path(".env").write_text("A=value-1")
    monkeypatch.setenv("A", "value-1")  # Never handed out, so no redaction could mask a leak.
    result = tools(enabled=["python"]).run("python", code)
    assert not result.outage and "value-1" not in result.model_dump_json()


def test_a_key_that_a_users_own_code_reads_from_dot_env_is_hidden_too(capsys):
    Path(".env").write_text("SHOP_API_KEY=dummy-0123456789abcdef")
    say("404 for /items?key=dummy-0123456789abcdef")
    assert capsys.readouterr().err == "404 for /items?key=[hidden]\n"

import socket
from contextlib import ExitStack, closing

import pytest

from plangrad.config import ToolsConfig
from plangrad.rollout.toolbox import build_executor


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Even with a broken guard or a forgotten URL, no test here can reach another address."""
    look_up, connect, attempts = socket.getaddrinfo, socket.socket.connect, []

    def refuse_unless_ours(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            attempts.append(host)
            raise OSError(f"the test reached for {host}")

    def guarded_look_up(host, *rest, **options):
        refuse_unless_ours(host)
        return look_up(host, *rest, **options)

    def guarded_connect(self, address):
        if self.family != socket.AF_UNIX:
            refuse_unless_ours(address[0])
        return connect(self, address)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    yield
    assert not attempts


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("plangrad.retries.FIRST_WAIT_S", 0.001)


@pytest.fixture
def tools(tmp_path):
    """Builds an executor from `tools.*` settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(build_executor(ToolsConfig(**settings), tmp_path))
        )

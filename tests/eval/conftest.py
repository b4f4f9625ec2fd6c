import shutil

import pytest

from plangrad.pipelines.commands.cli import main


@pytest.fixture
def out(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.fixture
def plangrad(capsys):
    """Runs a command, checks its exit status, and returns what it said."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main(list(map(str, arguments)))
        said = "".join(capsys.readouterr())
        assert found == status, said
        return said

    return run

"""Which files count as a user's code."""

import pytest

from plangrad.code_files import files_identity


@pytest.mark.parametrize(("folder", "counts"), [("site-packages", False), ("helpers", True)])
def test_libraries_of_another_environment_are_not_followed(folder, counts, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir()
    (tmp_path / "my_agent.py").write_text("import lent_library\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / folder)

    def identity(version):
        (tmp_path / folder / "lent_library.py").write_text(f"VERSION = {version}\n")
        return files_identity(["my_agent"])

    assert (identity(1) != identity(2)) is counts

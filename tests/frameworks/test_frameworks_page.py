"""The pages that use frameworks are true. Such blocks are marked `py`; `make test` skips them."""

import re

import pytest
from helpers import TESTS, run_python


@pytest.mark.parametrize("name", ["frameworks.md", "migration.md"])
def test_the_blocks_run(name, tmp_path, monkeypatch):
    page = (TESTS.parent / "docs" / name).read_text("utf-8")
    blocks = re.findall(r"^```py\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(blocks) == page.count("```py\n") > 0
    monkeypatch.chdir(tmp_path)
    run_python("-c", "\n".join(blocks), KERAS_BACKEND="torch")

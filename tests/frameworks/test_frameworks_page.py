"""The page on frameworks is true. Its blocks are marked `py`, which `make test` does not run."""

import re

from helpers import TESTS, run_python


def test_the_blocks_run(tmp_path, monkeypatch):
    page = (TESTS.parent / "docs" / "frameworks.md").read_text("utf-8")
    blocks = re.findall(r"^```py\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(blocks) == page.count("```") / 2
    monkeypatch.chdir(tmp_path)
    run_python("-c", "\n".join(blocks), KERAS_BACKEND="torch")

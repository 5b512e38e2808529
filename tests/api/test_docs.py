"""The manual is true: its code runs, and the versions that it rests on are the tested ones."""

import re

import pytest
from helpers import TESTS

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python_of(page):
    """The Python blocks of `page` as one program, each on the lines that it has in the page."""
    text, program = page.read_text("utf-8"), ""
    for block in FENCE.finditer(text):
        if block[1] == "python":
            program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + block[2]
    return program


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_the_python_blocks_run(page):
    exec(compile(python_of(page), page, "exec"), {"__name__": "__main__"})


def test_the_oldest_versions_that_are_tested_are_those_that_are_declared():
    text = (ROOT / "pyproject.toml").read_text()
    required = re.findall(
        r"^(?:dependencies|images|processes|remote|tables) = (.*)", text, re.MULTILINE
    )
    declared = re.findall(r'"(\w+)>=([\d.]+)"', "".join(required))
    assert len(declared) == 7
    for package, version in declared:
        assert re.search(rf'^oldest = [^]]*"{package}=={version}(\.0)*"', text, re.MULTILINE)

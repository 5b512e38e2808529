"""The manual and the docstrings are true: their code runs, and their links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest
from helpers import TESTS

import batcher

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Chosen by their text, because importing some of the others needs a framework.
MODULES_WITH_EXAMPLES = [
    name
    for finder, name, _ in pkgutil.walk_packages(batcher.__path__, "batcher.")
    if b">>> " in Path(finder.find_spec(name).origin).read_bytes() and name != "batcher._core"
]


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


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_the_python_blocks_run(page):
    exec(compile(python_of(page), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_the_examples_in_docstrings_hold(name):
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert attempted
    assert not failed


def test_the_oldest_versions_that_are_tested_are_those_that_are_declared():
    text = (ROOT / "pyproject.toml").read_text()
    required = re.findall(
        r"^(?:dependencies|images|processes|remote|tables) = (.*)", text, re.MULTILINE
    )
    declared = re.findall(r'"(\w+)>=([\d.]+)"', "".join(required))
    assert len(declared) == 7
    for package, version in declared:
        assert re.search(rf'^oldest = [^]]*"{package}=={version}(\.0)*"', text, re.MULTILINE)

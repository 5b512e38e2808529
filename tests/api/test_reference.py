"""Every public name is in the API reference, with its parameters and an example that holds."""

import doctest
import re

import pytest
from docstrings import examples_of, failures_of, faults_of, needs_a_framework
from helpers import TESTS

import batcher
from batcher import huggingface, image, tf1

PAGE = (TESTS.parent / "docs" / "reference.md").read_text("utf-8")
WITH_MEMBERS = ("Dataset", "DatasetIterator", "Lazy", "Permutation", "Ragged")


def public_objects():
    found = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (batcher, image, tf1)
        for name in module.__all__
    }
    for owner in WITH_MEMBERS:
        found |= members_of(f"batcher.{owner}", getattr(batcher, owner))
    # These are a number, a module and a second name of batcher.OutOfRangeError.
    del found["batcher.AUTOTUNE"], found["batcher.tf1"], found["batcher.tf1.OutOfRangeError"]
    return found


def members_of(prefix, owner):
    return {f"{prefix}.{name}": getattr(owner, name) for name in dir(owner) if name[0] != "_"}


PUBLIC = public_objects()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_a_summary_every_parameter_and_an_example(name):
    assert faults_of(PUBLIC[name]) == []


@pytest.mark.parametrize("name", [name for name in PUBLIC if not needs_a_framework(PUBLIC[name])])
def test_an_example_holds_with_only_its_own_imports(name):
    report = failures_of(examples_of(PUBLIC[name]))
    assert not report, report


def test_the_example_on_the_page_holds():
    examples = doctest.DocTestParser().get_examples(PAGE.replace("~~~", ""))
    assert examples
    assert failures_of(examples) == ""


def test_the_page_lists_every_public_name_once():
    listed, module = [], None
    for kind, name, members in re.findall(r"^\.\. (\w+):: ([\w.]+).*(\n +:members:)?", PAGE, re.M):
        if kind.endswith("module"):
            module = name
            continue
        listed.append(f"{module}.{name}")
        if members:
            listed += members_of(listed[-1], PUBLIC[listed[-1]])
    of_frameworks = [f"batcher.huggingface.{name}" for name in huggingface.__all__]
    assert sorted(listed) == sorted([*PUBLIC, *of_frameworks, "batcher.torch.DataLoader"])


def test_an_incomplete_docstring_is_noticed():
    def scale(x, factor, *, offset=0):
        """Multiply a number,
        and add another.

        Parameters
        ----------
        x, size
            A number.
        factor

        Examples
        --------
        >>> y = 2 * 3
        """

    assert faults_of(scale) == [
        "factor is not described",
        "offset is not described",
        "size is not a parameter",
        "it has no summary of one line",
        "it has no example that shows a result",
    ]


def test_a_wrong_example_is_noticed_even_if_it_is_marked_to_be_skipped():
    examples = doctest.DocTestParser().get_examples(">>> 1 + 1  # doctest: +SKIP\n3\n")
    assert "Failed example" in failures_of(examples)

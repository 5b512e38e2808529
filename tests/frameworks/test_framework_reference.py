"""The entries of the API reference that need a framework are complete, and their examples hold."""

import pytest
from docstrings import needs_a_framework
from helpers import run_python

import batcher
from batcher import Dataset

# Each runs in a process of its own, since accelerate and Keras keep global settings.
CHECK = """
import batcher
from docstrings import examples_of, failures_of, faults_of

value = batcher.{name}
assert not faults_of(value), faults_of(value)
report = failures_of(examples_of(value))
assert not report, report
"""
METHODS = [name for name in dir(Dataset) if name[0] != "_"]
NAMES = [
    *(f"Dataset.{name}" for name in METHODS if needs_a_framework(getattr(Dataset, name))),
    *(f"torch.{name}" for name in batcher.torch.__all__),
    *(f"huggingface.{name}" for name in batcher.huggingface.__all__),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_docstring_is_complete_and_its_example_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python("-c", CHECK.format(name=name), KERAS_BACKEND="torch")

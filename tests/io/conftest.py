"""Each test of a reader runs in an empty folder of its own."""

import pytest
from reading import write

from batcher import read_csv


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[False, True], ids=["indexed", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def read(stream):
    """Reads some text as a CSV."""
    return lambda text, *args, **options: read_csv(
        write("table.csv", text), *args, stream=stream, **options
    )

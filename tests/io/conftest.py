"""Each test of a reader runs in an empty folder of its own."""

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[False, True], ids=["indexed", "streamed"])
def stream(request):
    return request.param

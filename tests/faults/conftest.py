"""Each test of a fault runs in a folder that holds the files of `sources`."""

import pytest
from sources import write_files


@pytest.fixture(scope="session")
def folder_of_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    return folder


@pytest.fixture(autouse=True)
def _beside_the_files(folder_of_files, monkeypatch):
    monkeypatch.chdir(folder_of_files)

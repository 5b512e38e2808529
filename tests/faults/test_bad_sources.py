"""Files that change under a reader, and data that is nested without end."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, streamed
from process import isolated
from scipy import sparse
from sources import BATCH_SIZE, COUNT, READERS, numbers

from batcher import DataError, Dataset, Ragged, read_lines

DEEPEST = 32


def rewrite(path):
    """Other bytes of the same size, a second later."""
    modified = path.stat().st_mtime + 1
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, (modified, modified))


def append(path):
    path.write_bytes(path.read_bytes() * 2)


@pytest.mark.parametrize("change", [rewrite, append, os.remove])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", READERS)
def test_a_changed_file_is_refused_at_the_next_pass(name, stream, change, tmp_path, monkeypatch):
    path = Path(shutil.copy(READERS[name].args[0], tmp_path))
    monkeypatch.chdir(tmp_path)
    dataset = READERS[name](stream=stream).batch(BATCH_SIZE)
    sent = pickle.dumps(dataset)
    assert numbers(dataset) == [*range(COUNT)]
    change(path)
    with pytest.raises(DataError, match=path.name):
        next(iter(dataset))
    with pytest.raises(DataError, match=path.name):
        pickle.loads(sent)


@pytest.mark.parametrize("name", READERS)
def test_a_file_replaced_in_a_loop_is_refused_at_the_next_epoch(name, tmp_path, monkeypatch):
    path = Path(shutil.copy(READERS[name].args[0], tmp_path))
    monkeypatch.chdir(tmp_path)
    batches = iter(READERS[name]().batch(BATCH_SIZE).repeat(2))
    taken = [next(batches)]
    Path("other").write_text("1\n")
    os.replace("other", path)
    with pytest.raises(DataError, match=path.name):
        taken.extend(batches)
    assert numbers(taken) == [*range(COUNT)]


PATHS = {
    "listed": lambda: Dataset.list_files("*.txt"),
    "filtered": lambda: Dataset.from_tensor_slices(["a.txt", "none"]).filter(os.path.exists),
    "prefetched": lambda: Dataset.list_files("*.txt").shuffle().prefetch(1),
    "mapped": lambda: Dataset.from_tensor_slices(["A.TXT"]).map(str.lower).prefetch(1),
}


@pytest.mark.parametrize("change", [rewrite, append, os.remove])
@pytest.mark.parametrize("paths", PATHS)
def test_a_changed_file_is_refused_in_a_dataset_of_paths(paths, change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("1\n2\n")
    Path("b.txt").touch()
    unused, used = read_lines(PATHS[paths]()), read_lines(PATHS[paths]())
    assert list(used) == ["1", "2"]
    copy = pickle.loads(pickle.dumps(used))
    change(Path("a.txt"))
    if paths == "filtered" and change is os.remove:
        assert list(used) == []
        return
    for dataset in [used, copy] if paths == "mapped" else [used, copy, unused]:
        with pytest.raises(DataError, match=r"a\.txt"):
            list(dataset)


def test_a_generator_may_rewrite_the_file_that_it_names(tmp_path):
    def paths():
        for text in ("1", "22"):
            (tmp_path / "latest").write_text(text)
            yield tmp_path / "latest"

    assert list(read_lines(Dataset.from_generator(paths)).repeat(2)) == ["1", "22"] * 2


@pytest.mark.parametrize("kind", ["dense", "ragged", "sparse"])
@isolated
def test_a_memmap_whose_file_has_shrunk_is_refused_at_the_next_pass(kind, tmp_path):
    count, path = 100_000, tmp_path / "values.npy"
    np.save(path, np.arange(count))
    data = np.load(path, mmap_mode="r")
    if kind == "ragged":
        data = Ragged(data, np.arange(count + 1))
    if kind == "sparse":
        data = sparse.csr_array((data, np.zeros(count, int), np.arange(count + 1)))
    dataset = Dataset.from_tensor_slices({"x": data}).batch(1000)
    assert len(list(dataset)) == 100
    np.save(path, np.arange(10))
    for use in (list, pickle.dumps):
        with pytest.raises(DataError, match=path.name):
            use(dataset)


def nested(leaf, depth, wrap):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def in_a_tuple(value):
    return (value,)


def in_a_dict(value):
    return {"key": value}


def in_a_list(value):
    return [value]


def endless_data():
    """Some of it branches, so that walking it to any depth would never end."""
    mapping, sequence, pair = {}, [], ([],)
    mapping.update(left=mapping, right=mapping)
    sequence += [sequence, sequence]
    pair[0].extend([pair, pair])
    yield from [mapping, sequence, pair]
    yield from (nested(np.arange(3), DEEPEST + 1, wrap) for wrap in (in_a_tuple, in_a_dict))
    yield from (nested(1, 1100, wrap) for wrap in (in_a_tuple, in_a_dict, in_a_list))


ENTRANCES = {
    "from_tensor_slices": Dataset.from_tensor_slices,
    "from_generator": lambda data: streamed([data]).batch(1).peek(),
    "map": lambda data: Dataset.range(2).map(lambda _: data, 2).batch(2).prefetch(1).peek(),
    "cache": lambda data: streamed([data]).cache().batch(1).peek(),
    "from_rows": lambda data: Ragged.from_rows([data]),
}


@pytest.mark.parametrize("entrance", ENTRANCES)
@isolated
def test_data_that_is_too_deep_or_contains_itself_is_refused(entrance):
    for data in endless_data():
        with pytest.raises((ValueError, TypeError)):
            ENTRANCES[entrance](data)


@pytest.mark.parametrize("wrap", [in_a_tuple, in_a_dict])
def test_the_depth_that_an_error_states_is_the_limit(wrap):
    deepest = nested(np.arange(3), DEEPEST, wrap)
    assert_same(Dataset.from_tensor_slices(deepest).batch(3).peek(), deepest)
    with pytest.raises(ValueError, match=str(DEEPEST)):
        Dataset.from_tensor_slices(wrap(deepest))

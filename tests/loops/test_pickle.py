"""A pickled dataset goes on as the original would, and takes a mapped file by its path."""

import copy
import pickle

import numpy as np
import pytest
from chains import apply, chains
from helpers import DTYPES, LAYOUTS, as_lists, assert_same, numbered
from hypothesis import given
from resuming import loaded, saved_after

from batcher import Batcher, DataError, Dataset

SHAPE = (400, 8, 8)


def pickled(dataset):
    return pickle.loads(pickle.dumps(dataset))


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "rows.npy", numbered(SHAPE))
    return tmp_path / "rows.npy"


@pytest.mark.filterwarnings("ignore:.*split.*:UserWarning")  # skip after shuffle
@given(chains())
def test_random_chains_survive(stages):
    dataset = apply(stages, Dataset.range(20))
    list(dataset)
    twin = pickled(dataset)
    assert repr(twin) == repr(dataset)
    assert as_lists(twin) == as_lists(dataset)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_survives(dtype):
    data = {"column": numbered((7, 2), dtype), "rest": (range(7), list("abcdefg"))}
    dataset = Batcher(data, 3, shuffle=True)
    assert_same(list(pickled(dataset)), list(dataset))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_copy_keeps_the_drawn_seed_and_counts_its_own_epochs(duplicate):
    dataset = Batcher(range(50), 8, shuffle=True)
    twin = duplicate(dataset)
    assert type(twin) is Batcher
    assert [as_lists(twin), as_lists(twin)] == [as_lists(dataset), as_lists(dataset)]


def test_a_dataset_can_be_pickled_in_the_middle_of_a_loop():
    dataset = Batcher(range(50), 8, shuffle=True)
    with iter(dataset) as batches:
        next(batches)
        twin = pickled(dataset)
        assert len(list(batches)) == 6
    assert as_lists(twin) == as_lists(dataset)


def test_a_pickle_of_a_later_format_is_refused():
    restore, (version, *arguments), _ = Dataset.range(3).__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        restore(version + 1, *arguments)


def test_a_loaded_position_survives():
    state = saved_after(3, Batcher(range(50), 8, shuffle=True))
    dataset = loaded(state, Batcher(range(50), 8, shuffle=True))
    rest = as_lists(pickled(dataset))
    assert len(rest) == 4
    assert rest == as_lists(dataset)


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "fortran"])
def test_any_view_of_a_mapped_file_goes_by_path(path, layout, mode):
    view = LAYOUTS[layout](np.load(path, mmap_mode=mode)[5:])
    sent = pickle.dumps(Batcher(view, 64))
    assert len(sent) < 2500
    assert_same(pickle.loads(sent).to_arrays(), LAYOUTS[layout](numbered(SHAPE)[5:]))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_file_mapped_for_writing_at_an_offset_is_not_truncated(tmp_path, order):
    array = np.memmap(tmp_path / "rows", ">i4", "w+", offset=70_001, shape=SHAPE, order=order)
    array[:] = numbered(SHAPE)
    sent = pickle.dumps(Batcher(array, 64))
    assert len(sent) < 2500
    assert_same(pickle.loads(sent).to_arrays(), numbered(SHAPE, ">i4"))


def test_a_relative_path_survives_a_change_of_folder_and_a_second_pickle(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    dataset = Batcher(np.load(path.name, mmap_mode="r"), 64)
    monkeypatch.chdir(path.parent.parent)
    sent = pickle.dumps(pickled(dataset))
    assert len(sent) < 2500
    assert_same(pickle.loads(sent).to_arrays(), numbered(SHAPE))


@pytest.mark.parametrize("detach", ["copy on write", "copy"])
def test_changes_that_the_file_does_not_hold_are_sent(path, detach):
    array = np.load(path, mmap_mode="r").copy() if detach == "copy" else np.load(path, "c")
    array += 1
    assert_same(pickled(Batcher(array, 64)).to_arrays(), numbered(SHAPE) + 1)


def test_a_mapped_file_that_has_shrunk_or_gone_is_an_error(path):
    sent = pickle.dumps(Batcher(np.load(path, mmap_mode="r"), 64))
    np.save(path, numbered(SHAPE)[:100])
    with pytest.raises(ValueError, match=path.name):
        pickle.loads(sent).to_arrays()
    path.unlink()
    with pytest.raises(DataError, match=path.name):
        pickle.loads(sent).to_arrays()

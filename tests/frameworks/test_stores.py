"""`Lazy` over the arrays of h5py, Zarr, xarray and dask."""

import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.array
import h5py
import numpy as np
import pytest
import xarray
import zarr
from helpers import assert_same, naming, numbered, run_python
from resuming import loaded, saved
from stores import until_error

from batcher import Batcher, DataError, Dataset, Lazy

X, Y = numbered((1003, 4, 3), "float32") + 1, np.arange(1003)
BLOCKS = {"shuffle": True, "seed": 0, "buffer_size": 200}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hdf5(values=X, **options):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("group/x", data=values, **options)
    return h5py.File("x.h5")["group/x"]


def gzipped():
    return hdf5(chunks=(50, 2, 3), compression="gzip")


def zarr_array(values=X, **options):
    zarr.create_array("x.zarr", data=values, chunks=(50, *values.shape[1:]), **options)
    return zarr.open_array("x.zarr", mode="r")


def xarray_of_zarr(chunks):
    data = xarray.Dataset({"x": (("row", "a", "b"), X)})
    data.to_zarr("x.zarr", consolidated=False, encoding={"x": {"chunks": (50, 4, 3)}})
    return xarray.open_zarr("x.zarr", consolidated=False, chunks=chunks)["x"]


CHUNKED = {
    "gzip HDF5": gzipped,
    "Zarr": zarr_array,
    "Zarr in shards": lambda: zarr_array(shards=(200, 4, 3)),
    "Zarr of format 2": lambda: zarr_array(zarr_format=2),
    "xarray": lambda: xarray_of_zarr(None),
    "xarray with dask": lambda: xarray_of_zarr({}),
    "dask": lambda: dask.array.from_array(X, (50, 2, 3)),
}
ARRAYS = CHUNKED | {"contiguous HDF5": hdf5}


@pytest.mark.parametrize("name", ARRAYS)
def test_batches_are_those_of_the_array_in_memory_also_from_a_pickle(name):
    size = "chunks" if name in CHUNKED else 50
    lazy = Batcher((Lazy(ARRAYS[name]()), Y), 32, epochs=2, block_size=size, **BLOCKS)
    expected = list(Batcher((X, Y), 32, epochs=2, block_size=50, **BLOCKS))
    twin = pickle.loads(pickle.dumps(lazy))
    assert_same(list(lazy), expected)
    assert_same(list(twin), expected)


@pytest.mark.parametrize("name", [name for name in CHUNKED if name != "dask"])
def test_a_full_shuffle_of_compressed_chunks_warns(name):
    with pytest.warns(UserWarning, match="block_size"):
        shuffled = Batcher(Lazy(CHUNKED[name]()), 32, shuffle=True, seed=0)
    assert_same(list(shuffled), list(Batcher(X, 32, shuffle=True, seed=0)))


def test_a_full_shuffle_of_plain_hdf5_does_not():
    assert_same(*(list(Batcher(x, 32, shuffle=True, seed=0)) for x in (Lazy(hdf5()), X)))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(70).astype(">i2"),
        np.array([(n, n / 2) for n in range(70)], [("a", "u1"), ("b", "f8")]),
        np.array([b"row %d" % n for n in range(70)], h5py.string_dtype()),
    ],
    ids=["big-endian", "compound", "text"],
)
def test_hdf5s_types_come_as_h5py_gives_them(values):
    array = hdf5(values, chunks=(8,))
    assert_same(Dataset.from_tensor_slices(Lazy(array)).to_arrays(), array[:])


def test_hdf5s_rows_of_varying_length_and_of_a_dtype_with_a_shape():
    with h5py.File("x.h5", "w") as file:
        tokens = file.create_dataset("tokens", (9,), h5py.vlen_dtype("i4"), chunks=(2,))
        points = file.create_dataset("points", (9,), ("f4", (3,)), chunks=(2,))
        for row in range(9):
            tokens[row], points[row] = np.arange(row % 4 + 1), X[row, 0]
        both = (Lazy(tokens), Lazy(points)), (tokens[:], points[:])
        assert_same(*(list(Dataset.from_tensor_slices(each).padded_batch(4)) for each in both))


def test_a_transposed_xarray_is_read_in_the_chunks_of_its_first_axis():
    turned = Dataset.from_tensor_slices(Lazy(xarray_of_zarr(None).transpose("a", ...)))
    assert "block_size=4," in repr(turned.shuffle(block_size="chunks"))
    assert_same(turned.to_arrays(), X.transpose(1, 0, 2))


@pytest.mark.parametrize("build", [gzipped, zarr_array])
def test_a_change_of_the_working_folder_changes_no_row(build):
    loader = Batcher(Lazy(build()), 100)
    os.mkdir("run")
    os.chdir("run")
    assert_same(loader.to_arrays(), X)
    assert_same(pickle.loads(pickle.dumps(loader)).to_arrays(), X)


def test_an_hdf5_file_whose_name_now_leads_to_another_is_read_but_not_pickled():
    array = hdf5()
    os.replace(shutil.copy("x.h5", "copy.h5"), "x.h5")
    assert_same(Batcher(Lazy(array), 100).to_arrays(), X)
    with pytest.raises(TypeError, match="no path"):
        pickle.dumps(Lazy(array))


@pytest.mark.parametrize(
    "spoil", [lambda: os.remove("x.zarr/c/3"), lambda: shutil.rmtree("x.zarr")]
)
def test_a_pickle_of_a_zarr_array_that_has_lost_chunks_is_refused(spoil):
    pickled = pickle.dumps(Lazy(zarr_array(Y)))
    spoil()
    with pytest.raises(DataError, match=naming("x.zarr", "changed")):
        pickle.loads(pickled)


@pytest.mark.parametrize("build", [gzipped, zarr_array])
def test_spawned_ranks_get_the_store_by_reference_and_share_an_epoch(build):
    lazy = Lazy(build())
    ranks = [
        Batcher((lazy, range(1003)), 16, block_size="chunks", rank=rank, world_size=2, **BLOCKS)
        for rank in range(2)
    ]
    assert len(pickle.dumps(ranks[0])) < X.nbytes / 8
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        x, y = map(np.concatenate, zip(*pool.map(Dataset.to_arrays, ranks), strict=True))
    assert sorted(y) == list(Y)
    assert_same(x, X[y])


def test_a_child_that_is_forked_after_a_loop_over_dask_reads_it_too():
    script = """if True:
        import multiprocessing, signal, batcher, dask.array
        array = dask.array.arange(1000, chunks=10) + 1
        array.compute()  # which starts the pool that a child cannot use
        loader = batcher.Batcher(batcher.Lazy(array), 10, num_threads=0)

        def print_sum():
            signal.alarm(30)
            print(sum(loader).sum(), flush=True)

        print_sum()
        child = multiprocessing.get_context("fork").Process(target=print_sum)
        child.start()
        child.join()
    """
    assert run_python("-W", "ignore", "-c", script).split() == ["500500"] * 2


def damage_hdf5():
    with h5py.File("x.h5") as file:
        start = file["group/x"].id.get_chunk_info_by_coord((600, 0, 0)).byte_offset
    with open("x.h5", "r+b") as file:
        file.seek(start + 20)
        file.write(bytes(30))
    return h5py.File("x.h5")["group/x"]


def damage_zarr():
    Path("x.zarr/c/12/0/0").write_bytes(b"not zstd")
    return zarr.open_array("x.zarr", mode="r")


@pytest.mark.parametrize(
    ("build", "damage", "name"),
    [(gzipped, damage_hdf5, "x.h5"), (zarr_array, damage_zarr, "x.zarr")],
)
def test_a_damaged_chunk_is_named_after_the_rows_before_it(build, damage, name):
    build()
    loader = Batcher(Lazy(damage()), 25)
    before, error = until_error(loader, DataError)
    assert_same(np.concatenate(before), X[:600])
    assert f"{name}: rows 600 to 649 cannot be read" in str(error)
    assert_same(loaded(saved(loader), Batcher(X, 25)).to_arrays(), X[600:])


@pytest.mark.parametrize(
    ("spoil", "fact"),
    [(os.remove, "lost"), (lambda path: shutil.copy("x.zarr/c/3/0/0", path), "changed")],
)
def test_a_zarr_chunk_that_is_lost_or_replaced_is_not_read_as_something_else(spoil, fact):
    loader = Batcher(Lazy(zarr_array()), 25)
    spoil("x.zarr/c/12/0/0")
    before, error = until_error(loader, DataError)
    assert_same(np.concatenate(before), X[:600])
    assert f"x.zarr has {fact} its chunk c/12/0/0" in str(error)


def test_zarr_chunks_behind_a_link_are_found():
    array = zarr_array()
    os.symlink(os.path.abspath(shutil.move("x.zarr/c", "elsewhere")), "x.zarr/c")
    assert_same(Batcher(Lazy(array), 25).to_arrays(), X)


def test_a_zarr_chunk_that_is_absent_from_the_start_warns_unless_it_could_be_labels():
    array = zarr_array()
    os.remove("x.zarr/c/12/0/0")
    with pytest.warns(UserWarning, match="c/12/0/0"):
        assert_same(Batcher(Lazy(array), 25).to_arrays(), array[:])
    assert_same(Batcher(Lazy(zarr_array(Y // 100, overwrite=True)), 25).to_arrays(), Y // 100)


@pytest.mark.parametrize(
    ("spoil", "fact"),
    [
        (lambda array: array.file.close(), "closed"),
        (lambda _: os.truncate("x.h5", 5000), "changed"),
    ],
)
def test_an_hdf5_file_that_is_closed_or_cut_in_a_loop_is_an_error_and_gives_no_zeros(spoil, fact):
    array, batches = hdf5(chunks=(10, 4, 3)), []
    with pytest.raises(DataError, match=naming("x.h5", fact)):
        for batch in Batcher(Lazy(array), 10):
            batches.append(batch)
            if len(batches) == 3:
                spoil(array)
    assert_same(np.concatenate(batches), X[: 10 * len(batches)])


def test_a_file_that_is_open_for_writing_is_read_until_the_array_is_resized():
    with h5py.File("x.h5", "w") as file:
        array = file.create_dataset("x", data=X, maxshape=(None, 4, 3))
        loader = Batcher(Lazy(array), 100)
        file["other"] = Y
        assert_same(pickle.loads(pickle.dumps(loader)).to_arrays(), X)
        array.resize(500, axis=0)
        with pytest.raises(DataError, match=naming("x.h5", "shape")):
            list(loader)


def test_a_pickle_of_an_hdf5_file_that_has_changed_is_refused():
    pickled = pickle.dumps(Lazy(hdf5()))
    hdf5(X + 1)
    with pytest.raises(DataError, match=naming("x.h5", "changed")):
        pickle.loads(pickled)


def test_only_an_array_that_would_be_loaded_warns():
    with h5py.File("x.h5", "w") as file:
        stored = file.create_dataset("x", (300, 1 << 20), "uint8")
        for array in stored, dask.array.zeros(stored.shape), zarr.zeros(stored.shape):
            with pytest.raises(UserWarning, match="Lazy"):  # Warnings are errors here.
                Dataset.from_tensor_slices(array)
    in_memory = xarray.DataArray(np.broadcast_to(np.uint8(0), (300, 1 << 20)))
    assert len(Dataset.from_tensor_slices(in_memory)) == 300


def test_none_of_them_is_imported_for_another_array():
    script = """if True:
        import sys, batcher, numpy
        list(batcher.Batcher(batcher.Lazy(numpy.arange(9)), 2))
        print(sorted({"h5py", "zarr", "xarray", "dask", "fsspec"} & sys.modules.keys()))
    """
    assert run_python("-c", script).strip() == "[]"

"""Every release loads what earlier ones saved. If a test here fails, the change is wrong.

The files in stored/ are never rewritten. For a new stage or format, add a case under a new name
and run `make fixtures`. It writes only the files that are missing. The pickles
name the functions of this module, so those keep their names and meanings.
"""

import importlib
import inspect
import json
import os
import pickle
import pickletools
import pkgutil
import random
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import TESTS, assert_same, ragged_rows, run_python
from resuming import loaded, saved_after
from scipy import sparse

import batcher
from batcher import Batcher, Dataset, Ragged, _pickled, image, tf1
from batcher._columns.column import Column
from batcher._io.reader import Reader
from batcher._loops.route import Positions
from batcher._stages.combine.alike import Aligned
from batcher._stages.order.subset import Subset
from batcher._stages.placeholders import Placeholders
from batcher._stages.stage import Stage

STORED = TESTS / "stored"
BIRDS = TESTS / "io" / "data"


def copy_of_birds(folder):
    """With the times that the pickles hold, which a checkout does not keep."""
    for path in BIRDS.iterdir():
        os.utime(shutil.copy(path, folder), (10**9, 10**9))
    for row, sample in enumerate(batcher.read_tar(BIRDS / "birds.tar")):
        (path := Path(folder, "birds", sample["txt"], f"{row}.png")).parent.mkdir(parents=True)
        path.write_bytes(sample["png"])
    return folder


@pytest.fixture(autouse=True)
def _beside_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of_birds(tmp_path))


def usual():
    data = range(5000), range(0, 10_000, 2)
    return Batcher(data, 3, shuffle=True, seed=0, epochs=2, drop_last=True, rank=1, world_size=500)


def every_stage():
    numbers = np.arange(200)
    data = range(200), {"half": numbers / 2, "text": list(map(str, numbers))}
    rows, _ = Dataset.from_tensor_slices(data).skip(10).split([180, 10], shuffle=False)
    rows, _ = rows.split([0.8, 0.2], seed=1, stratify=numbers[:180] % 3)
    rows = rows.sample(90, weights=numbers[:144] % 4, seed=2).sample(seed=2)
    rows = rows.shuffle(seed=3).shard(2, 1).take(40).batch(6).distribute(0, 2).unbatch()
    return Batcher(rows, 4, shuffle=True, buffer_size=5, epochs=2)


def with_square(number):
    return number, number * number


def is_odd(number, _square):
    return number % 2 == 1


def with_random_bits(number, square, rng):
    """Raw bits are the same in every version of numpy, unlike what `Generator` makes of them."""
    return number, square, rng.bit_generator.random_raw() >> 32


def counting_rows():
    return ({"counts": np.arange(n % 4 + 1), "name": f"row {n}"} for n in range(14))


def functions():
    rows = Dataset.range(3, 90, 3).shuffle(seed=4).map(with_square, 2).filter(is_odd)
    rows = rows.random_map(with_random_bits, seed=5).cast("float32", column=1, scale=0.5, offset=1)
    return rows.batch(3).prefetch(2)


def cached_rows():
    rows = Dataset.range(30).shuffle(seed=6).map(with_square).filter(is_odd).cache()
    return Batcher(rows, 2, shuffle=True, seed=7, pad_last=True)


def cached_batches():
    return Dataset.range(13).batch(2).cache().shuffle(seed=8)


def ragged_and_sparse():
    tokens = Ragged.from_rows([np.arange(n % 4) + n for n in range(12)])
    counts = np.arange(36).reshape(12, 3) % 5
    data = tokens, sparse.csr_array(counts), sparse.csr_matrix(counts)
    return Batcher(data, 2, shuffle=True, seed=9)


def padded_generator():
    rows = Dataset.from_generator(counting_rows).shuffle(4, seed=10)
    return rows.padded_batch(3, {"counts": [None]}, {"counts": -1}, lengths=True)


def slice_queue():
    queue = tf1.slice_input_producer([np.arange(10), np.arange(10) / 4], num_epochs=2, seed=11)
    return tf1.shuffle_batch(queue, 3, capacity=6, min_after_dequeue=2, seed=12, shapes=[[], []])


def range_queue():
    queue = tf1.range_input_producer(7, num_epochs=2, seed=13)
    return tf1.batch(queue, 3, allow_smaller_final_batch=True)


def example_queue():
    return tf1.batch([np.arange(2)], 2, dynamic_pad=True).take(5)


FEATURES = {
    "name": batcher.FixedLenFeature([], bytes),
    "absent": batcher.FixedLenFeature([2], "int64", default_value=7),
    "clutches": batcher.VarLenFeature("int64"),
}
READERS = {
    "birds.csv": partial(batcher.read_csv, columns=("name", "change"), header=True, delimiter=","),
    "birds.parquet": partial(batcher.read_parquet, columns=("name", "change")),
    "birds.tfrecord": partial(batcher.read_tfrecord, features=FEATURES),
    "birds.bin": partial(batcher.read_fixed_length, record_bytes=12, dtype=">u2", header_bytes=4),
    "birds.txt.gz": partial(batcher.read_lines, skip_rows=1),
}


def checked_queue():
    queue = tf1.range_input_producer(9, num_epochs=2, seed=15).map(with_square)
    return tf1.batch(queue, 2, shapes=[[], []]).skip(1).shard(1, 0)


def file_queue(name):
    """A queue holds relative names, so its pickle loads in any checkout."""
    return tf1.batch(READERS[name](tf1.string_input_producer([name], num_epochs=6, seed=14)), 2)


def twice(name, **options):
    """A file read without a queue, so that the pickle holds its whole path."""
    return Batcher(READERS[name]([name, name], **options).repeat(2), 1)


def raw_feature():
    features = {"name": batcher.RawFeature([5], "uint8")}
    return batcher.read_tfrecord("birds.tfrecord", features).take(1).repeat(6)


def memory_mapped():
    data = np.memmap("birds.bin", ">u2", "r", offset=4, shape=(9, 2))
    return Batcher((data[::-1], np.broadcast_to(data[:, :1], (9, 3))), 1, shuffle=True, seed=16)


def overlapping_windows():
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(24).reshape(12, 2), 3, axis=0)
    return Batcher(windows, 2, shuffle=True, seed=17)


def nested_caches():
    rows = Dataset.range(24).shuffle(seed=18).cache().cast("int16").skip(2).cache()
    rows = rows.shuffle(seed=19).cast("float32", scale=0.5).cache().take(20).cache()
    return Batcher(rows, 3, shuffle=True, seed=20)


def uneven_grid(number):
    return np.full((number % 2 + 1, number % 3 + 1), number)


def padded_grids():
    return Dataset.range(12).map(uneven_grid).padded_batch(2)


def scaled_pixels():
    pixels = np.arange(24, dtype="uint8").reshape(12, 2)
    return Batcher(pixels, 2, shuffle=True, seed=22).cast("float32", scale=0.25, offset=[0, 1])


def padded_lists():
    lists = np.fromiter(([n] * (n % 3) for n in range(12)), object)
    return Dataset.from_tensor_slices(lists).shuffle(seed=23).padded_batch(2)


def rows_of_epoch(epoch):
    return np.roll(np.arange(100, 107), epoch)


def joined_shards():
    shards = [Dataset.range(at, at + 6).shuffle(seed=24) for at in (0, 10)]
    folds = (
        Dataset.range(20, 40).select([7, -1, 3, 3]),
        Dataset.range(40, 50).select(range(1, 9, 3)),
    )
    return Dataset.concatenate(*shards, *folds).batch(2)


def scaled_shards():
    shards = (Dataset.from_tensor_slices(np.arange(at, at + 6, dtype="uint8")) for at in (0, 10))
    return Batcher(Dataset.concatenate(*shards), 2, shuffle=True, seed=27).cast(
        "float32", scale=0.5
    )


def mixed_files():
    return Dataset.mix(
        [READERS["birds.csv"]("birds.csv").repeat(2), READERS["birds.parquet"]("birds.parquet")]
    )


def joined_streams():
    streamed = Dataset.from_generator(rows_of_epoch, with_epoch=True)
    return Dataset.range(3).repeat(2).concatenate(streamed.skip(1), streamed).batch(2)


def mixed_corpora():
    corpora = [Dataset.range(at, at + 5).shuffle(seed=25).repeat() for at in range(0, 50, 10)]
    return Dataset.mix(corpora, [0.35, 0.1, 0, 0.3, 0.25]).batch(4).take(12)


def zipped_mix():
    mixed = Dataset.mix([Dataset.range(9).shuffle(seed=26), Dataset.range(10, 14)])
    return Batcher(Dataset.zip({"n": mixed, "step": Dataset.range(4).repeat()}), 2)


def texts(count=40):
    return Ragged.from_rows([[row + 1] * (row * 5 % 8) for row in range(count)])


def batches_by_length():
    rows = Dataset.from_tensor_slices({"n": range(41), "text": texts(41)}).shuffle(seed=30)
    options = {"size_multiple": 2, "pad_remainder": True, "pool_size": 13, "column": "text"}
    padding = {"padding_side": "left", "pad_to_multiple_of": 2, "truncate_to": 6}
    return rows.batch_by_length(6, max_tokens=24, **options, **padding).distribute(1, 2)


def packed_mix():
    corpora = [Dataset.from_tensor_slices(texts(n)).shuffle(seed=31).repeat() for n in (9, 20)]
    return Dataset.mix(corpora, [2, 1]).pack(8, pool_size=10, padding_values=-1).batch(2).take(9)


def split_rows():
    return Dataset.from_tensor_slices(texts()).shuffle(seed=32).pack(5, split=True, truncate_to=6)


def cut_and_padded():
    rows = Dataset.from_tensor_slices(texts())
    return rows.padded_batch(5, padding_side="left", pad_to_multiple_of=4, truncate_to=5)


def windows_of_groups():
    rows = Dataset.from_tensor_slices((range(30), np.arange(30) / 2))
    return rows.windows(3, 2, groups=np.arange(30) // 8).shuffle(seed=33).batch(2)


def arrow_table():
    import pyarrow as pa

    def part(numbers):
        return {
            "n": numbers,
            "text": [f"row {n}" for n in numbers],
            "kind": pa.array(["even", "odd"] * 3).dictionary_encode(),
            "tokens": [[n] * (n % 3) for n in numbers],
            "nest": [{"eggs": n} for n in numbers],
        }

    table = pa.concat_tables(pa.table(part(range(at, at + 6))) for at in (0, 10))
    return Batcher(Dataset.from_table(table), 2, shuffle=True, seed=28)


def json_lines():
    rows = batcher.read_jsonl("birds.jsonl", ("name", "change"))
    return Batcher(rows.repeat(4), 1)


def filtered_files():
    rows = READERS["birds.parquet"]("birds.parquet", filters=[("name", "in", {"heron", "grèbe"})])
    return Batcher(rows.concatenate(READERS["birds.csv"]("birds.csv", quotechar='"')).repeat(2), 1)


def augmented_arrays():
    images = (np.arange(12 * 4 * 5).reshape(12, 4, 5) % 251).astype("uint8")
    steps = image.RandomCrop(4, (1, 2), "reflect"), image.RandomVerticalFlip(), image.Resize(2)
    loader = Batcher((images, range(12)), 2, shuffle=True, seed=30)
    return loader.map_images(*steps, image.ChannelsFirst(), column=0, seed=31)


def image_folder():
    steps = image.Decode(), image.RandomResizedCrop(2), image.RandomHorizontalFlip(0.4)
    rows = batcher.read_image_folder("birds").shuffle(seed=32)
    rows = rows.map_images(*steps, image.Normalize([0.1, 0.2, 0.3], 0.5), column=0, seed=33)
    return rows.batch(3).repeat(5)


def skipping_archive():
    samples = batcher.read_tar("birds.tar").repeat(4)
    steps = image.Decode("L"), image.CenterCrop((1, 2))
    return samples.map_images(*steps, column="png", on_error="skip").batch(2)


def lazy_arrays():
    import h5py

    columns = batcher.Lazy(h5py.File("eggs.h5")["mass"]), np.arange(23)
    blocks = {"block_size": "chunks", "buffer_size": 8}
    return Batcher(columns, 2, shuffle=True, seed=34, rank=1, world_size=2, pad_last=True, **blocks)


def lazy_files():
    counts = batcher.read_npy("eggs.npy").shuffle(seed=35, block_size=3)
    names = batcher.read_parquet(["birds.parquet"] * 3, "name", lazy=True)
    return names.shuffle(seed=36, block_size="chunks").zip(counts)


def tensors():
    return Batcher((range(12), np.arange(12) / 2), 2, shuffle=True, seed=21).as_torch("cpu")


def collated_sequence():
    rows = Dataset.from_sequence(
        [np.arange(n % 3 + 1) + n for n in range(12)], num_parallel_calls=2
    )
    return Batcher(rows, 2, shuffle=True, seed=40, collate_fn=np.concatenate)


class Draws:
    """Python and numpy both promise never to change what these two calls give for a seed."""

    def __len__(self):
        return 6

    def __getitem__(self, row):
        return row, random.random(), np.random.rand()


def seeded_workers():
    rows = Dataset.from_sequence(Draws(), num_parallel_calls=1, processes=True, seed=41)
    return Batcher(rows, 1, shuffle=True, seed=42)


ROW_NUMBER_CASES = {"v1-usual": usual, "v1-every-stage": every_stage}
CASES = ROW_NUMBER_CASES | {
    "v1-functions": functions,
    "v1-cached-rows": cached_rows,
    "v1-cached-batches": cached_batches,
    "v1-ragged-and-sparse": ragged_and_sparse,
    "v1-padded-generator": padded_generator,
    "v1-slice-queue": slice_queue,
    "v1-range-queue": range_queue,
    "v1-example-queue": example_queue,
    "v1-checked-queue": checked_queue,
    **{f"v1-{name}".replace(".", "-"): partial(file_queue, name) for name in READERS},
    **{f"v1-indexed-{name}".replace(".", "-"): partial(twice, name) for name in READERS},
    **{
        f"v1-streamed-{name}".replace(".", "-"): partial(twice, name, num_parallel_reads=2)
        for name in READERS
    },
    "v1-raw-feature": raw_feature,
    "v1-memory-mapped": memory_mapped,
    "v1-overlapping-windows": overlapping_windows,
    "v1-nested-caches": nested_caches,
    "v1-merged-windows": overlapping_windows,  # whose pickle holds each value once
    "v1-unnested-caches": nested_caches,  # which are spelled with no quotes within quotes
    "v1-padded-lists": padded_lists,
    "v1-padded-grids": padded_grids,
    "v1-scaled-pixels": scaled_pixels,
    "v2-joined-shards": joined_shards,
    "v2-scaled-shards": scaled_shards,
    "v2-mixed-files": mixed_files,
    "v2-joined-streams": joined_streams,
    "v2-mixed-corpora": mixed_corpora,
    "v2-zipped-mix": zipped_mix,
    "v2-batches-by-length": batches_by_length,
    "v2-packed-mix": packed_mix,
    "v2-split-rows": split_rows,
    "v2-cut-and-padded": cut_and_padded,
    "v2-windows-of-groups": windows_of_groups,
    "v2-arrow-table": arrow_table,
    "v2-json-lines": json_lines,
    "v2-filtered-files": filtered_files,
    "v2-augmented-arrays": augmented_arrays,
    "v2-image-folder": image_folder,
    "v2-skipping-archive": skipping_archive,
    "v2-lazy-arrays": lazy_arrays,
    "v2-lazy-files": lazy_files,
    "v2-collated-sequence": collated_sequence,
    "v2-seeded-workers": seeded_workers,
    "v2-one-chain": functions,  # whose state has version 1, and whose pickle has format 2
}
TORCH_CASES = {"v1-tensors": tensors}  # which tests/frameworks loads


class FolderlessPickler(pickle.Pickler):
    """Stores each path less the current folder, so that the pickle loads in any checkout."""

    def persistent_id(self, value):
        is_here = type(value) is str and os.path.dirname(value) == os.getcwd()
        return os.path.basename(value) if is_here else None


class FolderlessUnpickler(pickle.Unpickler):
    def persistent_load(self, name):
        return os.path.abspath(name)

    def find_class(self, module, name):
        if np.__version__ == "1.26.0":  # the last that cannot load an array which numpy 2 pickled
            module = module.replace("numpy._core", "numpy.core")
        return super().find_class(module, name)


def as_json(value):
    """What `json` cannot write by itself."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Ragged):
        return ragged_rows(value)
    return value.toarray() if sparse.issparse(value) else value.tolist()


def two_loops(name, dataset):
    """The batches of the next two loops as plain JSON, or for some cases their first column."""
    loops = [[b[0] if name in ROW_NUMBER_CASES else b for b in dataset] for _ in range(2)]
    return json.loads(json.dumps(loops, default=as_json))


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def unpickled(name):
    with open(STORED / f"{name}.pickle", "rb") as file:
        return FolderlessUnpickler(file).load()


@pytest.mark.parametrize("name", CASES)
def test_a_stored_state_gives_the_rows_that_followed_it(name):
    assert two_loops(name, loaded(stored(name)["state"], CASES[name]())) == stored(name)["loops"]


@pytest.mark.parametrize("name", CASES)
def test_a_stored_pickle_gives_the_rows_that_followed_it(name):
    dataset = unpickled(name)
    assert_same(dataset.peek(), loaded(stored(name)["state"], CASES[name]()).peek())
    assert two_loops(name, dataset) == stored(name)["loops"]


@pytest.mark.parametrize("name", CASES)
def test_a_stored_pickle_and_a_new_dataset_take_the_states_of_each_other(name):
    state = stored(name)["state"]
    for dataset in (
        loaded(state, unpickled(name)),
        loaded(unpickled(name).state_dict(), CASES[name]()),
    ):
        assert two_loops(name, dataset) == stored(name)["loops"]


def import_all_of(*packages):
    for package in map(importlib.import_module, packages):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def test_every_kind_of_stage_and_reader_is_named_in_a_stored_pickle():
    """So a kind that is new, or has a new name, fails here."""
    import_all_of("batcher._stages", "batcher._io")
    kinds = {
        kind for kind in descendants(Stage) | descendants(Reader) if not inspect.isabstract(kind)
    }
    kinds -= {Subset, Placeholders, Aligned, Positions}  # No dataset holds one of these.
    named = {
        argument
        for name in CASES | TORCH_CASES
        for _, argument, _ in pickletools.genops((STORED / f"{name}.pickle").read_bytes())
    }
    assert set(map(_pickled.name_of, kinds)) == {*_pickled.STAGES, *_pickled.READERS}
    tables = _pickled.STAGES, _pickled.READERS, _pickled.IMAGE_STEPS, _pickled.OTHERS
    assert set().union(*tables) - named == set()


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in {child} | descendants(child)}


def test_every_kind_of_column_is_read_from_a_stored_pickle(monkeypatch):
    import_all_of("batcher._columns")
    unread = {kind for kind in descendants(Column) if not inspect.isabstract(kind)}
    for kind in list(unread):

        def noting_plan(column, plan=kind.plan):
            unread.discard(type(column))
            return plan(column)

        monkeypatch.setattr(kind, "plan", noting_plan)
    for name in CASES:
        list(unpickled(name))
    assert unread == set()


@pytest.mark.parametrize(
    ("name", "reader", "rows", "options"),
    [
        ("birds.csv", "read_csv", 3, ", header=True"),
        ("birds.parquet", "read_parquet", 3, ""),
        ("birds.tfrecord", "read_tfrecord", 3, ""),
        ("birds.bin", "read_fixed_length", 3, ", record_bytes=12, header_bytes=4"),
        ("birds.txt.gz", "read_lines", 2, ", skip_rows=1"),
    ],
)
def test_a_state_spells_each_reader_as_it_always_has(name, reader, rows, options):
    def chain(files, **options):
        return READERS[name](files, **options).state_dict()["chain"]

    files = f"files=1, bytes={os.path.getsize(name)}"
    assert chain(name) == [f"{reader}(rows={rows}{options})"]
    assert chain(name, stream=True) == [f"{reader}({files}, num_parallel_reads=1{options})"]
    assert chain(Dataset.list_files(name), num_parallel_reads=2) == [
        "from_tensor_slices(rows=1)",
        f"{reader}({files}, num_parallel_reads=2{options})",
    ]
    assert chain([shutil.copy(name, "b"), shutil.copy(name, "a")]) == [
        f"{reader}(rows={2 * rows}, names='70952c6361e0b483'{options})"
    ]


def test_a_state_with_a_frameworks_counts_loads():
    """Lightning saved it after the second step of its second epoch."""
    state = json.loads((STORED / "v1-lightning-counts.state").read_text())
    loader = loaded(state, Batcher(range(10), 3, shuffle=True, seed=0))
    assert loader.state_dict() == state
    assert np.concatenate(list(loader)).tolist() == batcher.Permutation(10, 0, 1)[6:].tolist()


def test_a_new_pickle_names_no_private_module_but_the_table():
    """So any other module can be moved."""
    modules = {
        argument.split()[0]
        for build in CASES.values()
        for _, argument, _ in pickletools.genops(pickle.dumps(build(), protocol=2))
        if isinstance(argument, str) and argument.startswith("batcher.")
    }
    assert {name for name in modules if "._" in name} == {"batcher._pickled"}


@pytest.mark.parametrize("name", ["v1-overlapping-windows", "v1-birds-tfrecord"])
def test_a_pickle_of_format_1_loads_in_a_process_that_has_not_imported_batcher(name):
    if np.__version__ == "1.26.0":
        pytest.skip("it cannot load an array which numpy 2 pickled")
    program = f"import pickle; print(pickle.load(open({str(STORED / name)!r} + '.pickle', 'rb')))"
    assert run_python("-c", program).startswith(("<Batcher", "<Queue"))


def store(name, build):
    """Stop in the second loop. The pickle holds the same position as the state."""
    dataset = build()
    list(dataset)
    state = saved_after(4, dataset)
    resumed = loaded(state, build())
    with open(STORED / f"{name}.pickle", "wb") as file:
        FolderlessPickler(file, protocol=4).dump(resumed)
    case = {"state": state, "loops": two_loops(name, resumed)}
    (STORED / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    import test_stored  # so that pickles name this module, not __main__

    os.chdir(copy_of_birds(tempfile.mkdtemp()))
    for name, build in (test_stored.CASES | test_stored.TORCH_CASES).items():
        if not (STORED / f"{name}.json").exists():
            store(name, build)

"""What every reader shares: naming files, compression, order, resuming, ranks and pickling."""

import os
import pickle
import shutil
from functools import partial
from pathlib import Path

import pytest
from helpers import assert_same, run_python
from kinds import COMPRESSIBLE, IN_PLACE, KINDS
from reading import COMPRESS, flipped, refused, write
from resuming import assert_resumes_at_every_step, loaded, saved_after

from batcher import Batcher, Dataset, Permutation

PARTS = [range(5), range(5, 6), [], range(6, 14), range(14, 17)]
ALL = [*range(17)]


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


def only(names):
    return pytest.mark.parametrize("kind", names, indirect=True)


def test_paths_globs_and_lists(kind, stream):
    files = kind.save(*PARTS)

    def numbers(files):
        return kind.numbers(kind.read(files, stream=stream))

    assert numbers(files[0]) == numbers(Path(files[0])) == [*PARTS[0]]
    assert numbers("part-*") == numbers(Path("part-000?")) == numbers(files) == ALL
    assert numbers([files[4], Path(files[1]), files[4]]) == [*PARTS[4], *PARTS[1], *PARTS[4]]


def test_a_name_that_looks_like_a_glob(kind):
    assert kind.numbers(kind.read(write("run [1]", kind.encode([7, 8])))) == [7, 8]


@pytest.mark.parametrize("files", ["absent", "absent-*", ["part-0000", "absent"]], ids=str)
def test_a_missing_file_is_found_at_once(kind, files, stream):
    kind.save([1])
    with refused("absent", error=FileNotFoundError):
        kind.read(files, stream=stream)


def test_list_files_is_sorted_and_indexed():
    for name in "b.txt", "c.csv", "a.txt", "10.txt", "9.txt":
        write(name, "")
    paths = Dataset.list_files("*.txt")
    assert [Path(path).name for path in paths] == ["10.txt", "9.txt", "a.txt", "b.txt"]
    assert {type(path) for path in paths} == {str}
    assert sorted(paths.shuffle()) == list(paths)
    with refused("*.bin", error=FileNotFoundError):
        Dataset.list_files("*.bin")


def test_a_dataset_of_paths_is_streamed_in_its_order_of_each_epoch(kind):
    kind.save(*PARTS)
    dataset = kind.read(Dataset.list_files("part-*").shuffle(seed=3))
    for epoch in range(3):
        order = Permutation(len(PARTS), 3, epoch)[:]
        assert kind.numbers(dataset) == [n for part in order for n in PARTS[part]]
    with refused("cache()", error=ValueError):
        dataset.shuffle()


def test_a_dataset_of_paths_may_be_endless(kind):
    kind.save(*PARTS)
    assert kind.numbers(kind.read(Dataset.list_files("part-*").repeat()).take(40)) == (ALL * 3)[:40]


def test_files_are_indexed_by_default(kind):
    dataset = kind.read(kind.save(*PARTS))
    assert len(dataset) == len(ALL)
    assert kind.numbers(dataset.shuffle(seed=1)) == Permutation(len(ALL), 1)[:].tolist()
    assert [kind.numbers(part) for part in dataset.split([9, 8], shuffle=False)] == [
        ALL[:9],
        ALL[9:],
    ]


@pytest.mark.parametrize("options", [{"stream": True}, {"num_parallel_reads": 2}], ids=str)
def test_a_stream_has_no_length_until_it_is_cached(kind, options):
    dataset = kind.read(kind.save(*PARTS), **options)
    with pytest.raises(TypeError):
        len(dataset)
    with refused("cache()", error=ValueError):
        dataset.shuffle()
    assert len(dataset.cache()) == len(ALL)


def test_a_shuffle_buffer_gives_the_order_that_it_gives_arrays(kind, stream):
    dataset = kind.read(kind.save(*PARTS), stream=stream).shuffle(4, seed=0).repeat(2)
    assert kind.numbers(dataset) == list(Dataset.range(len(ALL)).shuffle(4, seed=0).repeat(2))


def in_turn(parts, width):
    """tf.data's interleave: a slot whose file has ended gets the next one, and loses its turn."""
    waiting, slots, rows = [list(part) for part in parts], [None] * width, []
    while waiting or any(slots):
        for at in range(width):
            if slots[at] is None and waiting:
                slots[at] = waiting.pop(0)
            if slots[at]:
                rows.append(slots[at].pop(0))
            else:
                slots[at] = None
    return rows


@pytest.mark.parametrize("width", [2, 3, 9])
@pytest.mark.parametrize("num_threads", [0, 2])
def test_parallel_reads_take_rows_in_turn(kind, width, num_threads):
    dataset = kind.read(kind.save(*PARTS), num_parallel_reads=width, num_threads=num_threads)
    assert kind.numbers(dataset) == in_turn(PARTS, width)


def test_parallel_reads_keep_their_turns_across_blocks():
    parts = [range(9000), range(9000, 10_000), range(10_000, 16_001), range(17_000, 20_000)]
    files = [write(f"{p.start}", "".join(f"{n:1000}\n" for n in p)) for p in parts]
    lines = KINDS["lines"]
    assert lines.numbers(lines.read(files, num_parallel_reads=2)) == in_turn(parts, 2)


@only(COMPRESSIBLE)
@pytest.mark.parametrize("compression", COMPRESS)
def test_compression_can_be_given(kind, compression, stream):
    path = write("part.gz", COMPRESS[compression](kind.encode(ALL)))
    assert kind.numbers(kind.read(path, compression=compression, stream=stream)) == ALL


@only(COMPRESSIBLE)
def test_gzip_is_found_by_content_in_each_file(kind, stream):
    content, gzip = kind.encode(ALL), COMPRESS["gzip"]
    files = [
        write("plain.gz", content),
        write("packed", gzip(content)),
        write("members", gzip(content[:5]) + gzip(b"") + gzip(content[5:])),
    ]
    order = Permutation(3 * len(ALL), 0)[:] % len(ALL)
    assert kind.numbers(kind.read(files, stream=stream)) == ALL * 3
    assert kind.numbers(kind.read(files).shuffle(seed=0)) == order.tolist()


@only(COMPRESSIBLE)
@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@pytest.mark.parametrize("damage", ["cut", "cut trailer", "flipped", "flipped trailer", "plain"])
def test_a_damaged_compressed_file_is_refused(kind, compression, damage, stream):
    packed = COMPRESS[compression](kind.encode(ALL))
    content = {
        "cut": packed[: len(packed) // 2],
        "cut trailer": packed[:-1],
        # A single flip may only move a reference within a run of zeros.
        "flipped": flipped(flipped(packed, len(packed) // 2), len(packed) // 3, 4),
        "flipped trailer": flipped(packed, len(packed) - 2),
        "plain": kind.encode(ALL),
    }[damage]
    with refused("broken"):
        kind.read(write("broken", content), compression=compression, stream=stream).to_arrays()


@only(COMPRESSIBLE)
@pytest.mark.parametrize(
    "options", [{"compression": "zip"}, {"num_parallel_reads": 0}, {"num_threads": -1}], ids=str
)
def test_arguments_are_checked(kind, options):
    with refused(*options, error=ValueError):
        kind.read(kind.save(ALL), **options)


CHAINS = {
    "indexed": lambda read: read("part-*").shuffle(seed=0).batch(7).repeat(2),
    "streamed": lambda read: read("part-*", stream=True).shuffle(4, seed=0).batch(7),
    "in turn": lambda read: read(
        Dataset.list_files("part-*").shuffle(seed=0), num_parallel_reads=2
    ).batch(7),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_loop_resumes_at_every_step(kind, chain):
    kind.save(*PARTS)
    assert_resumes_at_every_step(lambda: CHAINS[chain](kind.read))


def test_a_state_is_refused_for_another_number_of_rows(kind):
    files = kind.save(*PARTS)
    state = saved_after(1, kind.read(files).batch(4))
    with pytest.raises(ValueError):
        loaded(state, kind.read(files[:-1]).batch(4))


def test_a_state_is_refused_for_another_number_of_parallel_reads(kind):
    files = kind.save(*PARTS)
    state = saved_after(1, kind.read(files, num_parallel_reads=2).batch(4))
    with pytest.raises(ValueError):
        loaded(state, kind.read(files, num_parallel_reads=3).batch(4))


GIVEN = {
    "list": list,
    "dataset": Dataset.from_tensor_slices,
    "filtered": lambda paths: Dataset.from_tensor_slices(paths).filter(os.path.exists),
    "mapped": lambda paths: Dataset.from_tensor_slices(paths).map(os.path.abspath),
}


@pytest.mark.parametrize("given", GIVEN)
def test_a_state_is_refused_for_other_files_or_another_order(kind, stream, given):
    def read(*paths):
        return kind.read(GIVEN[given]([*paths]), stream=stream)

    a, b, c = kind.save([1, 2], [3, 4], [5, 6])
    state = saved_after(1, read(a, b, a))
    assert kind.numbers(loaded(state, read(a, b, a))) == [2, 3, 4, 1, 2]
    for paths in ([a, a, b], [b, a, b], [b, c, b]):
        with refused("names", error=ValueError):
            loaded(state, read(*paths))


def test_a_function_that_fetches_each_file_is_called_once_for_it(kind):
    fetched = []

    def fetch(path):
        fetched.append(path)
        return shutil.copy(path, f"local-{path}")

    files = kind.save(*PARTS)
    assert kind.numbers(kind.read(Dataset.from_tensor_slices(files).map(fetch))) == ALL
    assert fetched == files


def test_a_dataset_of_paths_outlives_a_change_of_folder(kind, monkeypatch):
    dataset = kind.read(Dataset.from_tensor_slices(kind.save(*PARTS)))
    monkeypatch.chdir("..")
    assert kind.numbers(dataset) == ALL


def test_a_state_is_refused_for_a_dataset_of_paths_whose_file_has_grown(kind):
    state = saved_after(1, kind.read(Dataset.from_tensor_slices(kind.save([1, 2]))))
    with refused("bytes", error=ValueError):
        loaded(state, kind.read(Dataset.from_tensor_slices(kind.save([0, 1, 2]))))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lines", {"skip_rows": 1}),
        ("csv", {"skip_rows": 1}),
        ("csv", {"header": False}),
        ("fixed", {"record_bytes": 8}),
        ("fixed", {"header_bytes": 4}),
        ("fixed", {"hop_bytes": 8}),
    ],
    ids=str,
)
def test_a_state_is_refused_for_rows_that_begin_elsewhere(name, options, stream):
    files = KINDS[name].save(range(8))
    as_text = {"columns": 0, "record_defaults": ""} if name == "csv" else {}
    read = partial(KINDS[name].read, files, stream=stream, **as_text)
    with refused(*options, error=ValueError):
        loaded(saved_after(1, read()), read(**options))


def test_a_state_follows_files_to_another_folder(kind, stream):
    Path("moved").mkdir()
    files = kind.save(*PARTS)
    state = saved_after(6, kind.read(files, stream=stream))
    moved = [shutil.move(path, "moved") for path in files]
    assert kind.numbers(loaded(state, kind.read(moved, stream=stream))) == ALL[6:]


def test_ranks_get_the_rows_that_they_get_from_an_array(kind, stream):
    rows = kind.read(kind.save(*PARTS), stream=stream)
    options = {"shuffle": True, "seed": 0, "buffer_size": 5 if stream else None, "world_size": 3}
    for rank in range(3):
        ours, theirs = (Batcher(data, 4, rank=rank, **options).unbatch() for data in (rows, ALL))
        assert kind.numbers(ours) == list(theirs)


def test_a_dataset_outlives_a_change_of_folder(kind, stream, monkeypatch):
    dataset = kind.read(kind.save(*PARTS), stream=stream)
    monkeypatch.chdir("..")
    assert kind.numbers(pickle.loads(pickle.dumps(dataset))) == kind.numbers(dataset) == ALL


def test_files_are_pickled_by_path(kind, stream):
    dataset = kind.read(kind.save(range(5000)), stream=stream).shuffle(100).batch(512)
    sent = pickle.dumps(dataset)
    assert len(sent) < 4000
    assert_same(list(pickle.loads(sent)), list(dataset))


def test_a_pickle_notices_that_a_file_has_changed_or_gone(kind):
    sent = pickle.dumps(kind.read(kind.save(ALL)))
    (path,) = kind.save(ALL[:-1])
    with refused(path):
        pickle.loads(sent).to_arrays()
    os.remove(path)
    with refused(path):
        pickle.loads(sent).to_arrays()


@only(IN_PLACE)
def test_a_file_that_shrinks_under_a_dataset_is_an_error_and_no_crash(kind):
    write("reader", pickle.dumps(kind.read))
    kind.save(range(5000))
    script = """if True:
        import os, pathlib, pickle, batcher
        dataset = pickle.loads(pathlib.Path("reader").read_bytes())("part-0000").batch(100)
        list(dataset)
        os.truncate("part-0000", 100)
        try:
            list(dataset)
        except batcher.DataError as error:
            print(error)
    """
    assert "part-0000" in run_python("-c", script)


def test_tables_name_the_extra_that_they_need():
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import batcher
        assert list(batcher.read_lines("t.csv")) == ["a", "1"]
        for read in batcher.read_csv, batcher.read_parquet:
            try:
                read("t.csv")
            except ImportError as error:
                print(error)
    """
    write("t.csv", "a\n1\n")
    assert run_python("-c", script).count("numpy-batcher[tables]") == 2

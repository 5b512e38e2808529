"""`read_parquet(lazy=True)` gives what a load gives, from the row groups that are due."""

import datetime
import decimal
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, rows_of
from reading import comparable, refused
from reference_order import block_shuffle, derive_key
from resuming import loaded, saved, saved_after
from stores import until_error

from batcher import Batcher, DataError, Dataset, read_parquet

N = range(40)
TABLE = pa.table(
    {
        "n": list(N),
        "late_null": pa.array([None if n == 37 else n for n in N], pa.int32()),
        "flag": [n % 2 == 0 for n in N],
        "text": [None if n % 9 == 0 else f"é{n}" for n in N],
        "kind": pa.array([f"k{n // 7}" for n in N]).dictionary_encode(),
        "tokens": [list(range(n % 4)) for n in N],
        "words": [["a"] * (n % 3) for n in N],
        "pair": [[n / 2, n] for n in N],
        "fixed": pa.array([[n, -n] for n in N], pa.list_(pa.float32(), 2)),
        "point": [{"x": n, "y": str(n)} for n in N],
        "day": [datetime.date(2020, 1, 1 + n % 28) for n in N],
        "price": [decimal.Decimal(n) / 4 for n in N],
    }
)


def save(name, table, group=6, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, name, row_group_size=group, **options)
    return name


def numbered(name="n.parquet", count=100, group=10, **options):
    return save(name, pa.table({"n": np.arange(count)}), group, **options)


@pytest.mark.parametrize("filters", [None, [("n", ">", 14), ("flag", "=", True)], [("n", "<", 0)]])
@pytest.mark.parametrize(
    "columns", [None, "tokens", (["n", "fixed"], ["pair"], "point.x"), {"part": "part", "n": "n"}]
)
def test_the_rows_and_types_are_those_of_a_load(columns, filters):
    save("t/part=1/a.parquet", TABLE[:17])
    save("t/part=1/empty.parquet", TABLE[:0])
    save("t/part=x/b.parquet", TABLE[17:], 9)
    both = [read_parquet("t", columns, filters=filters, lazy=lazy) for lazy in (True, False)]
    assert repr(both[0]) == repr(both[1])
    for chain in (
        lambda rows: [rows.to_arrays()],
        lambda rows: rows.shuffle(9, 0, block_size=3).batch(7),
    ):
        assert_same(*(list(map(comparable, chain(rows))) for rows in both))


def test_tokens_are_padded_packed_and_sorted_as_after_a_load():
    path = save("t.parquet", TABLE)
    both = [read_parquet(path, "tokens", lazy=lazy) for lazy in (True, False)]
    for chain in [
        lambda rows: rows.padded_batch(5),
        lambda rows: rows.pack(4, pool_size=16).batch(3),
        lambda rows: rows.pack(4, split=True, pool_size=16).batch(3),
        lambda rows: rows.batch_by_length(max_tokens=9, pool_size=16),
    ]:
        assert_same(*(list(chain(rows.shuffle(12, 0, block_size=6).repeat(2))) for rows in both))


def test_uneven_row_groups_are_the_blocks():
    paths = [numbered("a", 25, 10), save("b", pa.table({"n": np.arange(25, 60)}), 30)]
    rows = read_parquet(paths, "n", lazy=True).shuffle(60, 1, block_size="chunks")
    assert list(rows) == block_shuffle([10, 10, 5, 30, 5], 2, derive_key("shuffle", 0, 1, 0))


def test_a_state_and_a_pickle_carry_over_and_a_load_takes_the_state():
    def build(lazy):
        return Batcher(read_parquet(path, "n", lazy=lazy), 7, shuffle=True, seed=0, block_size=10)

    path = numbered()
    whole, state = rows_of(build(False)), saved_after(3, build(True))
    dataset = pickle.loads(pickle.dumps(loaded(state, build(True))))
    assert rows_of(dataset) == rows_of(loaded(state, build(False))) == whole[21:]


def test_a_damaged_group_is_met_only_when_it_is_due_and_the_rest_can_be_resumed():
    path = numbered(write_page_checksum=True)
    sound = Path(path).read_bytes()
    chunk = pq.read_metadata(path).row_group(6).column(0)
    end = chunk.dictionary_page_offset + chunk.total_compressed_size
    Path(path).write_bytes(sound[: end - 3] + b"\xff\xff\xff" + sound[end:])
    dataset = read_parquet(path, "n", lazy=True).batch(4)
    before, error = until_error(dataset, DataError)
    assert rows_of(before) == list(range(60))
    assert f"{path} is damaged" in str(error)
    Path(path).write_bytes(sound)
    rest = loaded(saved(dataset), read_parquet(path, "n", lazy=True).batch(4))
    assert rows_of(rest) == list(range(60, 100))


@pytest.mark.parametrize(
    ("spoil", "fact"), [(os.remove, "removed"), (lambda path: numbered(path, 7), "changed")]
)
def test_a_file_that_is_gone_or_changed_is_named_after_the_rows_before_it(spoil, fact):
    rows = read_parquet([numbered("a"), numbered("b")], "n", lazy=True)
    spoil("b")
    before, error = until_error(rows, DataError)
    assert before == list(range(100))
    assert f"b has {'been ' * (fact == 'removed')}{fact}" in str(error)


@pytest.mark.parametrize(
    ("column", "options"),
    [([1] * 8 + [None], {"write_statistics": False}), ([[1]] * 8 + [[2, None]], {})],
)
def test_a_null_that_no_footer_shows_names_lazy(column, options):
    rows = read_parquet(save("a", pa.table({"x": column}), 4, **options), "x", lazy=True)
    before, error = until_error(rows, DataError)
    assert len(before) == 8
    assert "row 8, column 'x' holds a null" in str(error)
    assert "lazy=False" in str(error)


def test_files_of_clashing_types_are_refused_at_once():
    with refused("b", "text"):
        read_parquet([numbered("a"), save("b", pa.table({"n": ["one"]}))], lazy=True)


def test_a_full_shuffle_warns():
    with pytest.warns(UserWarning, match="block_size"):
        shuffled = Batcher(read_parquet(numbered(), "n", lazy=True), 8, shuffle=True, seed=0)
    assert rows_of(shuffled) == list(Dataset.range(100).shuffle(seed=0))


def test_it_is_no_stream():
    path = numbered()
    for files, options in [
        (path, {"stream": True}),
        (path, {"num_parallel_reads": 2}),
        (Dataset.list_files(path), {}),
    ]:
        with refused("lazy=True", error=ValueError):
            read_parquet(files, lazy=True, **options)

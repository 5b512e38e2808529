"""No row of a damaged Parquet file is wrong, no time wraps, and no shape of file costs extra."""

import cProfile
import os
import pstats
import struct
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, naming, run_python

from batcher import DataError, read_parquet

ROWS, GROUP_ROWS = 1200, 400
NUMBERS = np.arange(ROWS)
COLUMNS = {
    "numbers": (pa.array(NUMBERS), lambda batch: batch),
    "text": (pa.array(NUMBERS.astype(str)), lambda batch: batch.astype(int)),
    "lists": (pa.array([[n] * (1 + n % 3) for n in range(ROWS)]), lambda b: b.to_dense()[:, 0]),
}


@pytest.fixture(params=["small", "large"])
def _row_groups(request, monkeypatch):
    """A small row group is decoded whole, and a large one is checked by its page headers."""
    if request.param == "large":
        monkeypatch.setattr("batcher._io.parquet.sizes.BATCH_BYTES", 1000)
        monkeypatch.setattr("batcher._io.parquet.sizes.COLUMN_BYTES", 1)


@pytest.mark.usefixtures("_row_groups")
@pytest.mark.parametrize("version", ["1.0", pytest.param("2.0", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_damaged_page_header_is_an_error_before_any_wrong_row(kind, version, stream):
    column, numbers_in = COLUMNS[kind]
    options = {"data_page_size": 1, "write_batch_size": 100, "data_page_version": version}
    table = pa.table({"x": column, "y": NUMBERS})
    pq.write_table(table, "good", GROUP_ROWS, write_page_checksum=True, **options)
    header = pq.read_metadata("good").row_group(1).column(0).data_page_offset
    refusals = 0
    for at, bit in [(at, bit) for at in range(header, header + 18) for bit in (1, 4)]:
        data = bytearray(Path("good").read_bytes())
        data[at] ^= bit
        Path("bad").write_bytes(data)
        for names in ("x", "y"), ("x",):
            seen = []
            try:
                for batch in read_parquet("bad", names, stream=stream).batch(100):
                    seen += numbers_in(batch[0]).tolist()
            except DataError as error:
                assert "bad" in str(error)
                refusals += 1
            else:
                assert len(seen) == ROWS
            assert seen == NUMBERS[: len(seen)].tolist()
    assert refusals >= 10


def test_a_damaged_footer_never_ends_the_process():
    """pyarrow aborts when it is asked about some damaged entries of a footer."""
    table = pa.table({"n": [1, None], "text": ["a", "b"], "lists": [[1], [2, 3]]})
    pq.write_table(table, "good", store_schema=False)
    program = """
from pathlib import Path
from batcher import read_parquet
good, refusals = Path("good").read_bytes(), 0
for at in range(len(good) - 8 - int.from_bytes(good[-8:-4], "little"), len(good) - 8):
    Path("bad").write_bytes(good[:at] + bytes([good[at] ^ 2]) + good[at + 1 :])
    try:
        list(read_parquet("bad", stream=True, num_threads=0))
    except (TypeError, ValueError):
        refusals += 1
print(refusals)
"""
    assert int(run_python("-c", program)) > 50


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_file_that_is_cut_during_a_stream_is_an_error(keep):
    pq.write_table(pa.table({"a": np.arange(10**6) % 1000}), "cut", row_group_size=100_000)
    batches = iter(read_parquet("cut", "a", stream=True).batch(1000))
    next(batches)
    os.truncate("cut", int(keep * os.path.getsize("cut")))
    with pytest.raises(DataError, match=naming("cut", "changed")):
        for batch in batches:
            assert_same(batch, np.arange(1000))


# Times

FIRST_DAY_OF_1970 = 2_440_588


def save_spark_times(column):
    pq.write_table(pa.table({"t": column}), "t", use_deprecated_int96_timestamps=True)


@pytest.mark.parametrize("year", [1, 1600, 2263, 9999])
@pytest.mark.parametrize("nest", [lambda t: t, lambda t: [t], lambda t: {"at": t}])
def test_a_spark_time_that_does_not_fit_its_unit_is_an_error(year, nest, stream):
    save_spark_times([nest(datetime(2020, 1, 1)), None, nest(datetime(year, 12, 31))])
    with pytest.raises(DataError, match=naming("int96_unit", f"{year:04}-12")):
        list(read_parquet("t", "t", stream=stream))
    assert len(list(read_parquet("t", "t", stream=stream, int96_unit="us"))) == 3


@pytest.mark.parametrize("unit", ["s", "ms", "us"])
def test_spark_times_are_read_in_the_unit_asked_for(unit, stream):
    times = [datetime(9999, 12, 31, 1, 2, 3), None, datetime(1, 1, 1)]
    save_spark_times(times)
    read = read_parquet("t", "t", stream=stream, int96_unit=unit).to_arrays()
    assert_same(read, np.array(times, f"datetime64[{unit}]"))


def test_spark_times_keep_their_nanoseconds_by_default(stream):
    times = np.array(["1678-01-01T00:00:00.000000001", "2262-01-01T00:00:00.999999999"], "M8[ns]")
    save_spark_times(times)
    assert_same(read_parquet("t", "t", stream=stream).to_arrays(), times)
    with pytest.raises(ValueError, match=naming("int96_unit", "us")):
        read_parquet("t", int96_unit="days")


def save_day_and_time(julian_day, nanoseconds):
    """A file with these two numbers as its INT96 time, whichever pyarrow is installed."""
    table = pa.table({"t": [datetime(1970, 1, 2)]})
    plain = {"compression": None, "use_dictionary": False}
    pq.write_table(table, "t", use_deprecated_int96_timestamps=True, **plain)
    stored, data = struct.pack("<qI", 0, FIRST_DAY_OF_1970 + 1), Path("t").read_bytes()
    assert stored in data
    Path("t").write_bytes(data.replace(stored, struct.pack("<qI", nanoseconds, julian_day)))


def test_a_time_before_1970_as_older_pyarrow_wrote_it_is_right_or_refused(stream):
    save_day_and_time(FIRST_DAY_OF_1970 - 364, -3600 * 10**9)
    read = read_parquet("t", "t", stream=stream).to_arrays()
    assert_same(read, np.array(["1969-01-01T23"], "datetime64[ns]"))
    with pytest.raises(DataError, match=naming("1969-01", "int96_unit='ns")):
        list(read_parquet("t", "t", stream=stream, int96_unit="us"))


def test_a_time_beyond_microseconds_is_an_error(stream):
    save_day_and_time(FIRST_DAY_OF_1970 + 2 * 10**8, 0)
    with pytest.raises(DataError, match=naming("int96_unit", "ms")):
        list(read_parquet("t", "t", stream=stream, int96_unit="us"))
    read = read_parquet("t", "t", stream=stream, int96_unit="ms").to_arrays()
    assert_same(read, np.array([2 * 10**8], "datetime64[D]").astype("datetime64[ms]"))


# Costs


def block_lengths(path):
    """The rows that are decoded at a time, which only memory would show from outside."""
    stage = read_parquet(path, stream=True)._stage
    return [block["x"].length for block in stage.reader.stream(stage.files[0])]


LONG_TEXTS = pa.array([f"{n:020000}" for n in range(4)]).take(np.arange(1000) % 4)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (LONG_TEXTS, {}),
        (LONG_TEXTS, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (pa.ListArray.from_arrays(range(1001), LONG_TEXTS), {}),
        (pa.ListArray.from_arrays(range(0, 2_500_001, 2500), np.zeros(2_500_000)), {}),
    ],
    ids=["dictionary", "prefixes", "lists of text", "lists of one number"],
)
def test_a_stream_is_cut_by_decoded_size(column, options):
    """Each row is 20 kB when decoded, and next to nothing in the file."""
    pq.write_table(pa.table({"x": column}), "t", **options)
    lengths = block_lengths("t")
    assert sum(lengths) == 1000
    assert 50 < max(lengths) < 300


def test_one_long_text_does_not_make_every_block_small():
    pq.write_table(pa.table({"x": ["x" * 500_000] + ["a", "b"] * 50_000}), "t")
    assert len(block_lengths("t")) <= 3


def test_the_work_is_linear_in_the_number_of_columns(stream):
    def calls(width):
        pq.write_table(pa.table({f"c{n}": np.zeros(2000) for n in range(width)}), "t")
        with cProfile.Profile() as profile:
            read_parquet("t", stream=stream, num_threads=0).to_arrays()
        return pstats.Stats(profile).total_calls

    calls(1)  # for its imports
    assert calls(2000) < 12 * calls(200)

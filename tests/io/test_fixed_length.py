"""Fixed-length records, against numpy's view of the same bytes."""

import numpy as np
import pytest
from helpers import assert_fresh, assert_same
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import COMPRESS, SEVERAL_BLOCKS, assert_rows, refused, write

from batcher import Permutation, read_fixed_length


@pytest.fixture(params=[None, "gzip"])
def read(request, stream):
    return lambda content, *args, **options: read_fixed_length(
        write("r.bin", COMPRESS[request.param](bytes(content))), *args, stream=stream, **options
    )


def test_a_row_is_a_vector_of_bytes(read):
    assert_rows(read(range(12), 4), np.arange(12, dtype="uint8").reshape(3, 4))


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", ">f4", "<f8", ">c8"])
def test_a_record_is_seen_as_dtype_in_native_order(read, dtype):
    values = np.arange(12).astype(dtype)
    native, content = values.astype(values.dtype.newbyteorder("=")), b"odd" + values.tobytes()
    options = {"dtype": dtype, "header_bytes": 3}
    assert_rows(read(content, **options), native)
    assert_rows(read(content, 3 * values.itemsize, **options), native.reshape(4, 3))
    assert_rows(read(content, dtype=(dtype, (2, 3)), header_bytes=3), native.reshape(2, 2, 3))


@pytest.mark.parametrize("align", [False, True])
def test_a_structured_dtype_gives_a_dict(read, align):
    records = np.zeros(5, np.dtype([("label", "u1"), ("image", ">u2", (2, 3))], align=align))
    records["label"], records["image"] = range(5), np.arange(30).reshape(5, 2, 3)
    dataset = read(records.tobytes(), dtype=records.dtype)
    assert_rows(dataset, {"label": records["label"], "image": records["image"].astype("uint16")})
    assert_fresh(dataset.batch(2).peek()["image"], records)


@pytest.mark.parametrize(("size", "hop", "starts"), [(4, 3, [4, 7, 10]), (2, 4, [4, 8, 12])])
def test_hops_never_reach_the_footer(read, size, hop, starts):
    dataset = read(range(16), size, header_bytes=4, footer_bytes=2, hop_bytes=hop)
    assert_rows(dataset, np.uint8([range(start, start + size) for start in starts]))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*[st.integers(low, 9) for low in (0, 0, 2, 1)], st.integers(0, 30))
def test_any_layout(read, header, footer, size, hop, body):
    content = range(header + body + footer)
    dataset = read(content, size, header_bytes=header, footer_bytes=footer, hop_bytes=hop)
    starts = range(header, header + body - size + 1, hop)
    assert [row.tolist() for row in dataset] == [[*range(at, at + size)] for at in starts]


@pytest.mark.parametrize("hop", [3073, 2001, 4_500_007])
def test_records_and_the_footer_straddle_blocks(read, hop):
    content = np.resize(np.arange(251, dtype="uint8"), SEVERAL_BLOCKS)
    dataset = read(content, 3073, header_bytes=16, footer_bytes=5000, hop_bytes=hop)
    assert_rows(dataset, np.lib.stride_tricks.sliding_window_view(content[16:-5000], 3073)[::hop])


def test_each_file_has_a_header_and_a_footer():
    parts = np.split(np.arange(100, dtype=">i4"), [30, 30, 31])
    files = [write(f"{n}.bin", b"head:" + part.tobytes() + b"!") for n, part in enumerate(parts)]
    dataset = read_fixed_length(files, dtype=">i4", header_bytes=5, footer_bytes=1)
    assert_same(dataset.shuffle(seed=0).to_arrays(), Permutation(100, 0)[:].astype("int32"))


def test_a_partial_last_record_is_refused(read):
    with refused("r.bin", 7):
        read(range(24), 7).to_arrays()


def test_a_file_shorter_than_its_header_and_footer_is_refused(read):
    with refused("r.bin"):
        read(range(5), 2, header_bytes=4, footer_bytes=3).to_arrays()


def test_records_that_start_like_gzip_can_be_read_as_they_are(stream):
    content = b"\x1f\x8b\x08\x00" * 5
    dataset = read_fixed_length(write("r.bin", content), compression=None, stream=stream)
    assert dataset.to_arrays().tobytes() == content


@pytest.mark.parametrize(
    "options",
    [
        {"record_bytes": 0},
        {"record_bytes": 6, "dtype": "int32"},
        {"header_bytes": -1},
        {"footer_bytes": -1},
        {"hop_bytes": -1},
        {"dtype": object},
    ],
    ids=str,
)
def test_arguments_are_checked(options):
    with refused(next(iter(options)), error=(TypeError, ValueError)):
        read_fixed_length(write("r.bin", bytes(24)), **options)

"""TFRecord framing: streamed and indexed reads agree, and skipping never fails."""

import gzip

from harness import SCRATCH, batcher, header, now_and_then, record, rows_or_none, run

from batcher import _core

SEPARATOR = b"\xfe\xff"


def piece(data):
    """A record, a bare header of any length, or raw bytes, as the first byte says."""
    if data[:1] == b"r":
        return record(data[1:])
    return header(int.from_bytes(data[1:9], "little")) + data[9:] if data[:1] == b"h" else data


def target(data):
    pieces = data.split(SEPARATOR)
    content = b"".join(map(piece, pieces))
    starts, end, _, _ = _core.scan_records(content, _core.find_record(content, 0))
    assert end <= len(content)
    rows = _core.Span(range(len(starts)))
    next(_core.Gather(_core.Tree(), (_core.RecordCollator(content, starts),), rows, 1024))
    if not now_and_then(data):
        return

    SCRATCH.write_bytes(content)
    read, found = batcher.read_tfrecord, {}
    for on_error in ("raise", "skip"):
        found[on_error] = rows_or_none(read, on_error=on_error, compression=None)
        assert (
            rows_or_none(read, on_error=on_error, compression=None, stream=True) == found[on_error]
        )
    assert all(record(row) in content for row in found["skip"])
    if all(each[:1] == b"r" for each in pieces):
        assert found["raise"] == [each[1:] for each in pieces]
    if found["raise"] is not None:
        assert b"".join(map(record, found["raise"])) == content

    SCRATCH.write_bytes(gzip.compress(content, 0))
    assert rows_or_none(read, compression="gzip") == found["raise"]
    assert rows_or_none(read, compression="gzip", on_error="skip") == found["skip"]


run(
    target,
    [b"rone\xfe\xffr\xfe\xffrthree", b"rone\xfe\xffjunk\xfe\xffh\x10\0\0\0\0\0\0\0\xfe\xffrtwo"],
)

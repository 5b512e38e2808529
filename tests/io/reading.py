"""What the tests of the readers share."""

import contextlib
import gzip
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, run_python

from batcher import DataError, Ragged

DATA = Path(__file__).parent / "data"
SEVERAL_BLOCKS = 10_000_000  # bytes; a stream reads at most about 4 MB at a time
COMPRESS = {
    None: bytes,
    "gzip": lambda content: gzip.compress(content, compresslevel=1),
    "zlib": lambda content: zlib.compress(content, 1),
}


def write(name, content):
    """Make a file of bytes, or of text as UTF-8 with its line ends untouched."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def flipped(content, offset, bit=0):
    return content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :]


def objects(*values):
    """A column of `str` or `bytes`."""
    return np.array(values, dtype=object)


def comparable(data):
    """`data` with each `Ragged` as a list of its values and its lengths."""
    if isinstance(data, dict):
        return {key: comparable(part) for key, part in data.items()}
    if isinstance(data, tuple):
        return tuple(map(comparable, data))
    if isinstance(data, Ragged):
        return [data.values, np.asarray(data.lengths, "int64")]
    return np.asarray(data)


def assert_rows(dataset, expected):
    """One loop gives the columns `expected`, in which lists stand for arrays."""
    assert_same(comparable(dataset.to_arrays()), comparable(expected))


def assert_mentions(message, *facts):
    """`message` holds each string, and each number as a whole one."""
    message = message.replace(os.getcwd(), "")  # the folder is named after the test
    for fact in facts:
        pattern = rf"(?<!\d)({fact}|{fact:,})(?!\d)" if isinstance(fact, int) else re.escape(fact)
        assert re.search(pattern, message), f"{fact!r} is not in {message!r}"


@contextlib.contextmanager
def refused(*facts, error=DataError):
    """The block raises `error`, with a message that mentions `facts`."""
    with pytest.raises(error) as caught:
        yield
    assert_mentions(str(caught.value), *facts)


def memory_after(code, field):
    """Bytes by which `field` of a new process's status has grown after `code`."""
    script = f"""if True:
        import re, batcher
        def size():
            with open("/proc/self/status") as status:
                return 1024 * int(re.search(r"{field}:\\s+(\\d+)", status.read())[1])
        before = size()
        {code}
        print(size() - before)
    """
    return int(run_python("-c", script))

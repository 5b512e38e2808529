"""What the fuzz targets share. `make fuzz` builds the core with coverage and runs each."""

import struct
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["batcher"]):
    import batcher

_folder = tempfile.TemporaryDirectory()
SCRATCH = Path(_folder.name) / "input"


def _remainder(byte):
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


_CRC_TABLE = list(map(_remainder, range(256)))


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 0xFF]
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + checksum(packed)


def record(data):
    """A fuzzer would never guess a checksum, so the targets add them."""
    return header(len(data)) + data + checksum(data)


def rows_or_none(read, *arguments, **options):
    """The rows of the scratch file, or None if it is refused as it should be."""
    try:
        return list(read(SCRATCH, *arguments, num_threads=0, **options))
    except batcher.DataError:
        return None


def now_and_then(data):
    """Files are a hundred times slower than the kernels, so only some inputs go through them."""
    return zlib.crc32(data) % 32 == 0


def run(target, seeds):
    """The first argument is the corpus folder, and the others are libFuzzer's."""
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()

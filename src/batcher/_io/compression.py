"""A file's content, decompressed a chunk at a time."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, BinaryIO

from batcher._io import files
from batcher._io.files import File
from batcher._values.arguments import describe
from batcher.errors import DataError

WINDOW_BITS = {"gzip": 31, "zlib": 15}  # zlib's `wbits` argument selects the format.

# The suffixes and first bytes by which each is inferred. Any name may hold gzip.
SIGNS = {
    "gzip": (("",), (b"\x1f\x8b\x08",)),
    "bz2": ((".bz2",), (b"BZh",)),
    "xz": ((".xz",), (b"\xfd7zXZ\0",)),
    "zstd": ((".zst", ".zstd"), (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")),
    "zip": ((".zip",), (b"PK\x03\x04",)),
}
SIGN_BYTES = 6


def check_compression(compression: Any, known: Collection[str] = ("infer", "zlib", *SIGNS)) -> Any:
    choices = (None, *known)
    if not isinstance(compression, str | None) or compression not in choices:
        raise ValueError(f"compression must be one of {choices}, got {describe(compression)}")
    return compression


def infer_compression(file: File) -> str | None:
    name, head = file.path.lower(), file.head(SIGN_BYTES)
    for compression, (suffixes, first_bytes) in SIGNS.items():
        if name.endswith(suffixes) and head.startswith(first_bytes):
            return compression
    return None


def read_chunks(file: File, compression: str | None) -> Iterator[bytes]:
    """Yield the file's content in chunks of at most `CHUNK_BYTES`."""
    with file.open() as stream:
        if compression is None:
            yield from _chunks_of(stream)
        elif compression == "zip":
            yield from _unzip(stream, file)
        elif compression == "zstd":
            yield from _unzstd(stream, file)
        else:
            yield from _inflate(stream, file, compression)
    file.check()


def _chunks_of(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, files.CHUNK_BYTES), b"")


def _damaged(file: File, compression: str, error: Exception, place: str = "") -> DataError:
    return DataError(
        f"{file.path}: the {compression} stream is damaged{place} ({error}); if the file is not "
        "compressed that way, pass another `compression`"
    )


def _unzip(stream: BinaryIO, file: File) -> Iterator[bytes]:
    import lzma
    import zipfile

    try:
        archive = zipfile.ZipFile(stream)
        # macOS adds a hidden file of attributes for each real one.
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise DataError(
                f"{file.path} holds {len(names)} files, {describe(names)}, but a zip must hold "
                "one; unpack it, and pass the files"
            )
        yield from _chunks_of(archive.open(names[0]))
    except DataError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
        *(EOFError, OSError, RuntimeError, ValueError),
    ) as error:
        raise _damaged(file, "zip", error) from None


def _unzstd(stream: BinaryIO, file: File) -> Iterator[bytes]:
    from batcher._io.arrow import pa

    try:
        with pa.input_stream(stream, compression="zstd") as content:
            yield from _chunks_of(content)
    except DataError:
        raise
    except OSError as error:
        raise _damaged(file, "zstd", error) from None


def _decompressor(compression: str) -> tuple[Any, type[Exception]]:
    """A new decompressor, and the error that it raises for damage."""
    if compression == "bz2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor(), lzma.LZMAError
    return zlib.decompressobj(WINDOW_BITS[compression]), zlib.error


def _inflate(stream: BinaryIO, file: File, compression: str) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` would take a damaged second stream for the end of the file."""
    pending = stream.read(files.CHUNK_BYTES)
    while pending:  # A file may hold several streams, with zeros as padding after each.
        inflater, damage = _decompressor(compression)
        while not inflater.eof:
            # zlib hands back the input that it has not used, and the others keep it.
            needs_input = getattr(inflater, "needs_input", not pending)
            if needs_input:
                pending = pending or stream.read(files.CHUNK_BYTES)
            try:
                chunk = inflater.decompress(pending, files.CHUNK_BYTES)
            except damage as error:
                start = max(0, stream.tell() - (len(pending) or files.CHUNK_BYTES))
                place = f" between bytes {start} and {stream.tell()}"
                raise _damaged(file, compression, error, place) from None
            if chunk:
                yield chunk
            elif needs_input and not pending and not inflater.eof:
                raise DataError(
                    f"{file.path}: the {compression} stream is truncated at byte {file.size}"
                )
            pending = getattr(inflater, "unconsumed_tail", b"")
        pending = inflater.unused_data.lstrip(b"\0")
        while not pending and (more := stream.read(files.CHUNK_BYTES)):
            pending = more.lstrip(b"\0")

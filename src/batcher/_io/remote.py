"""A file at a URL, which is read in ranges and checked against its version on the server."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar
from weakref import WeakSet

from batcher._io.files import File
from batcher._io.urls import FetchError, Url
from batcher._values.seeds import derive_key

STREAMED_BYTES = 8 << 20  # A file that is read straight through is asked for this much at a time.
BRIDGED_BYTES = 1 << 12  # Two ranges with no more than this between them are asked for as one.
# What file systems call the version of a file, from the best sign of a change to the weakest.
VERSIONS = "etag", "generation", "crc", "mtime", "last_modified", "last-modified", "created"


@dataclass(frozen=True)
class RemoteFile(File):
    """`modified` is a hash of the version that the server gives."""

    url: Url
    is_remote: ClassVar[bool] = True

    @property
    def stamp(self) -> tuple[str, int, int]:
        return self.url.text, self.size, self.modified

    @staticmethod
    def at_url(url: Url) -> RemoteFile:
        def look_up(system: Any, path: str) -> dict[str, Any]:
            system.invalidate_cache(path)
            return {key.lower(): value for key, value in system.info(path).items()}

        found = url.ask(look_up)
        if found["type"] == "directory":
            raise IsADirectoryError(f"{url} is a folder; pass a pattern such as {url.below('*')}")
        if found["size"] is None:
            raise ValueError(f"the server does not give the size of {url}; download it first")
        version = next((found[key] for key in VERSIONS if found.get(key)), None)
        return RemoteFile(str(url), found["size"], derive_key(version), url)

    def check(self) -> None:
        try:
            if RemoteFile.at_url(self.url) != self:
                raise self.outdated("has changed")
        except FileNotFoundError:
            raise self.outdated("has been removed") from None

    def fetch(self, ranges: list[range]) -> list[Piece]:
        """The file is checked afterwards, so no piece is from another version of it."""

        def read(system: Any, path: str) -> list[Any]:
            starts, stops = [each.start for each in ranges], [each.stop for each in ranges]
            found = system.cat_ranges([path] * len(ranges), starts, stops, on_error="return")
            for each in found:
                if isinstance(each, BaseException):
                    raise each
            return list(found)

        try:
            contents = self.url.ask(read)
        except OSError:
            self.check()  # This names the cause if the object is gone or has changed.
            raise
        self.check()
        return list(map(self._piece, ranges, contents))

    def _piece(self, wanted: range, content: bytes) -> Piece:
        if len(content) == self.size:  # A plain web server sends all, whatever is asked for.
            if self.size > max(STREAMED_BYTES, len(wanted)):
                warnings.warn(
                    f"the server of {self.path} does not send ranges, so the whole file is sent "
                    "again and again; download it first",
                    stacklevel=2,
                )
            return Piece(0, content)
        if len(content) != len(wanted):
            raise FetchError(
                f"{self.path} gave {len(content)} of the {len(wanted)} bytes from {wanted.start} "
                "on; check the connection, and resume from a saved state"
            )
        return Piece(wanted.start, content)

    def head(self, size: int) -> bytes:
        return _RemoteStream(self).read_at(0, size)

    def open(self) -> BinaryIO:
        return io.BufferedReader(_RemoteStream(self), STREAMED_BYTES)

    def open_for_random_access(self) -> _RemoteStream:
        return _RemoteStream(self)


@dataclass(frozen=True, eq=False)
class Piece:
    """The bytes of a file from `start` on."""

    start: int
    content: bytes


class _RemoteStream(io.RawIOBase):
    """Reads from the pieces that are still held, and asks for exactly what they lack."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0
        self._pieces: WeakSet[Piece] = WeakSet()
        self._latest: list[Piece] = []

    def fetch(self, ranges: Iterable[range]) -> list[Piece]:
        inside = (range(max(0, each.start), min(each.stop, self._file.size)) for each in ranges)
        wanted = _bridged(sorted(filter(None, inside), key=lambda each: each.start))
        pieces = list(filter(None, map(self._piece_with, wanted)))
        if missing := [each for each in wanted if self._piece_with(each) is None]:
            pieces += self._file.fetch(missing)
        self._pieces.update(pieces)
        self._latest = pieces
        return pieces

    def _piece_with(self, wanted: range) -> Piece | None:
        for piece in self._pieces:
            if piece.start <= wanted.start and wanted.stop <= piece.start + len(piece.content):
                return piece
        return None

    def read_at(self, position: int, size: int) -> bytes:
        wanted = range(position, min(position + size, self._file.size))
        if position < 0 or not wanted:
            return b""
        piece = self._piece_with(wanted) or self.fetch([wanted])[0]
        return piece.content[wanted.start - piece.start : wanted.stop - piece.start]

    def check(self) -> None:
        """Every piece was checked when it was fetched."""

    def read(self, size: int = -1) -> bytes:
        content = self.read_at(self._position, self._file.size if size < 0 else size)
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def _bridged(ranges: list[range]) -> list[range]:
    joined: list[range] = []
    for each in ranges:
        if joined and each.start <= joined[-1].stop + BRIDGED_BYTES:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, each.stop))
        else:
            joined.append(each)
    return joined

"""Memory that a process shares with its workers.

loky's own pipes carry only a few numbers for each task. A worker that was killed halfway through a
long message there would leave its reader waiting for ever.

The memory is that of files with no name. So nothing is left of it however the processes end, and a
container's small /dev/shm does not limit it.
"""

from __future__ import annotations

import io
import os
import tempfile
from multiprocessing.reduction import DupFd
from typing import Any

# Slots lie this far apart in a sparse file, which takes memory only where it has been written.
SLOT_BYTES = 1 << 34
BUFFER_BYTES = 1 << 16


class SharedFile(io.FileIO):
    """An open file that a worker inherits, under any start method, if it is among its arguments."""

    @classmethod
    def nameless(cls) -> SharedFile:
        if hasattr(os, "memfd_create"):
            return cls(os.memfd_create("batcher"), "r+")
        with tempfile.TemporaryFile() as file:
            return cls(os.dup(file.fileno()), "r+")

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _inherited, (DupFd(self.fileno()), "r+" if self.writable() else "r")

    # A finalizer that was written in Python could swallow a Ctrl-C.
    __del__ = io.FileIO.close


def _inherited(descriptor: Any, mode: str) -> SharedFile:
    return SharedFile(descriptor.detach(), mode)


class Slot:
    """The place of one task, which holds its arguments and then its outcomes.

    Its first byte says whether anyone still wants them.
    """

    def __init__(self, mailbox: SharedFile, number: int) -> None:
        self.mailbox, self.number, self.start = mailbox, number, number * SLOT_BYTES

    @property
    def is_wanted(self) -> bool:
        return os.pread(self.mailbox.fileno(), 1, self.start) == b"\1"

    @is_wanted.setter
    def is_wanted(self, wanted: bool) -> None:
        os.pwrite(self.mailbox.fileno(), bytes([wanted]), self.start)

    def reader(self) -> io.BufferedReader[Any]:
        return io.BufferedReader(_Cursor(self.mailbox, self.start + 1), BUFFER_BYTES)

    def writer(self) -> io.BufferedWriter:
        return io.BufferedWriter(_Cursor(self.mailbox, self.start + 1), BUFFER_BYTES)


class _Cursor(io.RawIOBase):
    """A position in a file, since all the processes share that of the file itself."""

    def __init__(self, file: SharedFile, start: int) -> None:
        self.file, self.start, self.position = file, start, 0

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (self.position if whence == os.SEEK_CUR else 0)
        return self.position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self.file.fileno(), [buffer], self.start + self.position)
        self.position += count
        return count

    def write(self, data: Any) -> int:
        if self.position + memoryview(data).nbytes >= SLOT_BYTES:
            raise OverflowError(f"a message between processes holds {SLOT_BYTES >> 30} GiB at most")
        count = os.pwrite(self.file.fileno(), data, self.start + self.position)
        self.position += count
        return count

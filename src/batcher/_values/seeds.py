"""Derives the key of one stage in one epoch from a user's seed."""

from __future__ import annotations

import os
from _blake2 import blake2b  # This is hashlib's, without the slow loading of OpenSSL.
from typing import Any

from batcher._pickled import ByName
from batcher._values.arguments import integer

LARGEST_SEED = 2**128 - 1


def derive_key(*parts: object, size: int = 8) -> int:
    """Hash `parts`, so that no two lists of them give related keys. This may never change."""
    text = ("%s " * len(parts) % parts)[:-1]  # This is a join by spaces, in half the time.
    return int.from_bytes(blake2b(text.encode(), digest_size=size).digest(), "little")


def digest(data: Any) -> str:
    """A short name for the bytes of a contiguous array."""
    return blake2b(data, digest_size=8).hexdigest()


class Seed:
    """The seed of one stage. A state's seed replaces a drawn one, unless that is pinned."""

    pinned = False  # Some pickles lack this attribute, so the class has a default.

    def __init__(self, seed: int | None) -> None:
        self.drawn = seed is None
        # 48 bits survive a JSON reader that keeps numbers as doubles.
        self.value = int.from_bytes(os.urandom(6), "little") if seed is None else check_seed(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(Seed), (self.value,), vars(self)

    def __repr__(self) -> str:
        return repr(None if self.drawn else self.value)


def check_seed(seed: int) -> int:
    return integer("seed", seed, 0, LARGEST_SEED)

"""The order of every shuffle, in plain Python. It is a promise: the kernels must equal this."""

import hashlib
import itertools

LARGEST_TABLE = 4096
FEISTEL_ROUNDS = 8


def derive_key(kind, ordinal, seed, epoch):
    """The key of a stage that follows `ordinal` others of its `kind`."""
    digest = hashlib.blake2b(f"{kind} {ordinal} {seed} {epoch}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def splitmix64(state):
    while True:
        state = bits = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31


def below(stream, bound):
    """An unbiased draw from range(bound)."""
    while True:
        draw, fraction = divmod(next(stream) * bound, 2**64)
        if fraction >= 2**64 % bound:
            return draw


def drain(held, stream):
    """Empty the list `held` in random order: Fisher-Yates, from the end."""
    while held:
        slot = below(stream, len(held))
        held[slot], held[-1] = held[-1], held[slot]
        yield held.pop()


def shuffle_buffer(items, size, key):
    items, stream = iter(items), splitmix64(key)
    held = list(itertools.islice(items, size))
    for item in items:
        slot = below(stream, size)
        yield held[slot]
        held[slot] = item
    yield from drain(held, stream)


def scramble(bits, key, bound):
    """A keyed hash of `bits`, in range(bound)."""
    bits = (bits ^ key) * 0x9E3779B1 % 2**32
    return ((bits ^ bits >> 15) * 0x85EBCA6B % 2**32) * bound >> 32


def feistel(n, key):
    width = 2 ** (((n - 1).bit_length() + 1) // 2)
    height = -(-n // width)
    keys = [bits >> 32 for bits in itertools.islice(splitmix64(key), FEISTEL_ROUNDS)]

    def row_at(position):
        high, low = divmod(position, width)
        for high_key, low_key in zip(keys[::2], keys[1::2], strict=True):
            high = (high + scramble(low, high_key, height)) % height
            low ^= scramble(high, low_key, width)
        row = high * width + low
        return row if row < n else row_at(row)

    return row_at


def permutation(n, key):
    """A function from each position in range(n) to its row."""
    if n > LARGEST_TABLE:
        return feistel(n, key)
    return list(drain(list(range(n)), splitmix64(key)))[::-1].__getitem__

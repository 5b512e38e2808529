"""The order of shuffles, sample and split in plain Python. It is a promise: batcher equals it."""

import hashlib
import itertools
import math
from fractions import Fraction

LARGEST_TABLE = 4096
FEISTEL_ROUNDS = 8
GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def hashed(text):
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def derive_key(kind, ordinal, seed, epoch):
    """The key of a stage that follows `ordinal` others of its `kind`."""
    return hashed(f"{kind} {ordinal} {seed} {epoch}")


def splitmix64(state):
    while True:
        state = bits = (state + GOLDEN_GAMMA) % 2**64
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


def within_block(size, tweak, keys):
    """A function from each position in a block to its row there."""
    width = 2 ** max(3, ((size - 1).bit_length() + 1) // 2)
    height = max(8, -(-size // width))

    def row_at(row):
        while True:
            high, low = divmod(row, width)
            for high_key, low_key in zip(keys[::2], keys[1::2], strict=True):
                high = (high + scramble(low ^ tweak, high_key, height)) % height
                low ^= scramble(high ^ tweak, low_key, width)
            if (row := high * width + low) < size:
                return row

    return row_at


def block_shuffle(sizes, lanes, key):
    """The rows of blocks that have these sizes, in their shuffled order."""
    stream, last = splitmix64(key), len(sizes) - 1
    blocks = [*map(permutation(last, next(stream)), range(last)), last]
    turn = below(stream, len(blocks))
    keys = [bits >> 32 for bits in itertools.islice(stream, FEISTEL_ROUNDS)]
    base, starts, line = next(stream), [0, *itertools.accumulate(sizes)], []
    for block in blocks[turn:] + blocks[:turn]:
        row_at = within_block(sizes[block], next(splitmix64(base + block)) >> 32, keys)
        line += [starts[block] + row_at(position) for position in range(sizes[block])]
    each, longer = divmod(len(line), lanes)
    ends = itertools.accumulate((each + (lane < longer) for lane in range(lanes)), initial=0)
    turns = itertools.zip_longest(*(line[start:stop] for start, stop in itertools.pairwise(ends)))
    return [row for rows in turns for row in rows if row is not None]


def quantise(weights, total_units):
    """Whole numbers in proportion to `weights`. The first of the heaviest takes what is left."""
    largest = max(weights)
    scaled = [weight / largest for weight in weights]
    total = lost = 0.0
    for weight in scaled:  # Kahan's sum, whose rounding is part of the promise
        term = weight - lost
        grown = total + term
        lost, total = (grown - total) - term, grown
    units = [int(weight * (total_units / total)) for weight in scaled]
    units[weights.index(largest)] += total_units - sum(units)
    return units


def alias_table(weights, bucket):
    """For each row that does not fill its bucket: its own units, and the row that has the rest."""
    units, table, donor = quantise(weights, len(weights) * bucket), {}, 0
    for sweep in range(len(units)):
        row = sweep
        while row <= sweep and units[row] < bucket:
            while units[donor] <= bucket:
                donor += 1
            table[row] = units[row], donor
            units[donor] -= bucket - units[row]
            row = donor
    return table


def draws(n, key, weights=None):
    """A function from the number of a draw to its row in range(n)."""
    bits = 62 - n.bit_length()
    table = {} if weights is None else alias_table(list(map(float, weights)), 2**bits)

    def row_at(position):
        stream = splitmix64(next(splitmix64(key + position * GOLDEN_GAMMA)))
        row = below(stream, n)
        if row not in table:
            return row
        own_units, other = table[row]
        return row if next(stream) >> (64 - bits) < own_units else other

    return row_at


def split(counts, seed, ordinal=0):
    """The rows of each part."""
    n = sum(counts)
    shuffled = map(permutation(n, hashed(f"split {ordinal} {seed}")), range(n))
    return [sorted(itertools.islice(shuffled, count)) for count in counts]


def mix_turns(weights):
    """The input that each element of a mix comes from, without end."""
    inputs = [at for at, weight in enumerate(weights) if weight]
    return _turns(inputs, weights)


def _turns(inputs, weights):
    if len(inputs) == 1:
        yield from itertools.repeat(inputs[0])
    sides = _turns(inputs[::2], weights), _turns(inputs[1::2], weights)
    exact = Fraction(sum(weights[at] for at in inputs[::2]), sum(weights[at] for at in inputs))
    share, gone_left = Fraction(min(math.ceil(exact * 2**64), 2**64 - 1), 2**64), 0
    for count in itertools.count(1):
        goes_left = math.floor(count * share + Fraction(1, 2)) > gone_left
        gone_left += goes_left
        yield next(sides[0 if goes_left else 1])

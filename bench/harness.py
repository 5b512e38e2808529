"""How every suite measures and reports, so that all contenders are treated alike."""

import ctypes
import importlib
import itertools
import pkgutil
import platform
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from bench import options, peers

ROUNDS = 3
PREFIX_SECONDS = 0.5
SETTLING_SECONDS = 0.3


def time_loop(start):
    """Seconds from before a loop's set-up to after its end. Each batch is dropped at once."""
    began = time.perf_counter()
    deque(start(), maxlen=0)
    return time.perf_counter() - began


def time_prefix(start, length):
    """Seconds for a loop of `length` batches, estimated if it is slow.

    Everything up to the first batch, such as shuffling or filling a buffer, counts once and in
    full. The loop then runs for at most `PREFIX_SECONDS`, and the batches that it did not reach
    are charged at the rate of those that it did. Stopping it is free.
    """
    began = time.perf_counter()
    loop = iter(start())
    next(loop)
    first = now = time.perf_counter()
    reached = 0
    for _ in loop:
        reached += 1
        now = time.perf_counter()
        if now - first > PREFIX_SECONDS:
            break
    return first - began + (now - first) * (length - 1) / reached


@dataclass(frozen=True)
class Contender:
    """`start()` does all set-up and returns one loop; `check(loop)` raises if that is wrong.

    `clock(start)` gives the seconds of one round.
    """

    name: str
    start: Callable[[], Iterable]
    check: Callable[[Iterable], None]
    clock: Callable[[Callable], float] = time_loop


def names_in(package):
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def keep_freed_memory():
    """Stop glibc from returning large blocks to the system, which it does at whim.

    A hand loop that has to fault its batches in again runs at a third of its speed, and that
    would flatter us.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def modules_of(package, names=None):
    """The named modules of `package`, or all, by name, less those that lack a peer."""
    modules = {}
    for name in names or names_in(package):
        with peers.needed_by(name):
            modules[name] = importlib.import_module(f"{package.__name__}.{name}")
    return modules


def require(condition, problem):
    """Stop the benchmark: a wrong answer has no speed."""
    if not condition:
        raise AssertionError(problem)


def each_round(rounds=ROUNDS):
    """The rounds that a suite asks for, unless `--rounds` says otherwise."""
    return range(options.rounds or rounds)


def race(contenders, rounds=ROUNDS):
    """Check each contender, then time them in turns. Returns each one's seconds, by round."""
    for contender in contenders:
        contender.check(contender.start())
    seconds = {contender.name: [] for contender in contenders}
    turns = deque(contenders)
    for _ in each_round(rounds):
        for contender in turns:
            seconds[contender.name].append(contender.clock(contender.start))
        turns.rotate()  # nobody always goes first
    return seconds


def race_settled(contenders, rounds=ROUNDS):
    """`race`, with a pause before each loop, in which torch's and TensorFlow's threads go idle."""

    def settled(start):
        time.sleep(SETTLING_SECONDS)
        return time_loop(start)

    return race([replace(contender, clock=settled) for contender in contenders], rounds)


def speedups(seconds, of, over):
    """How many times faster `of` was than `over`, round by round, which cancels slow drift."""
    return [theirs / ours for ours, theirs in zip(seconds[of], seconds[over], strict=True)]


def report(label, samples, unit, *, at_least=None, at_most=None):
    """Print the median of `samples`, their spread and any target. Returns the median."""
    median = statistics.median(samples)
    line = f"  {label:<32}{median:9.4g} {unit:<9} ({min(samples):.4g} to {max(samples):.4g})"
    if at_least is not None:
        line += f"  target at least {at_least:.3g}: {'met' if median >= at_least else 'MISSED'}"
    if at_most is not None:
        line += f"  target at most {at_most:g}: {'met' if median <= at_most else 'MISSED'}"
    print(line, flush=True)
    return median


def compare(rows, ours, targets, rounds=ROUNDS):
    """Race loops of `rows` rows. `targets` says how many times faster than each rival to be."""
    return compare_each(rows, [ours], targets, rounds)


def compare_each(rows, variants, targets, rounds=ROUNDS):
    """As `compare`, for several variants that must each meet the targets. Returns the seconds."""
    seconds = race([*variants, *targets], rounds)
    for name, samples in seconds.items():
        report(name, [rows / 1e6 / elapsed for elapsed in samples], "M rows/s")
    for ours, (rival, target) in itertools.product(variants, targets.items()):
        ratios = speedups(seconds, of=ours.name, over=rival.name)
        report(f"{ours.name} / {rival.name}", ratios, "x", at_least=target)
    return seconds

"""How every suite measures and reports, so that all contenders are treated alike."""

import importlib
import pkgutil
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bench import peers

ROUNDS = 7


@dataclass(frozen=True)
class Contender:
    """`start()` does all set-up and returns one loop; `check(loop)` raises if that is wrong."""

    name: str
    start: Callable[[], Iterable]
    check: Callable[[Iterable], None]


def names_in(package):
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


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


def time_loop(start):
    """Seconds from before a loop's set-up to after its end. Each batch is dropped at once."""
    began = time.perf_counter()
    deque(start(), maxlen=0)
    return time.perf_counter() - began


def race(contenders, rounds=ROUNDS):
    """Check each contender, then time them in turns. Returns each one's seconds, by round."""
    for contender in contenders:
        contender.check(contender.start())
    seconds = {contender.name: [] for contender in contenders}
    turns = deque(contenders)
    for _ in range(rounds):
        for contender in turns:
            seconds[contender.name].append(time_loop(contender.start))
        turns.rotate()  # nobody always goes first
    return seconds


def speedups(seconds, of, over):
    """How many times faster `of` was than `over`, round by round, which cancels slow drift."""
    return [theirs / ours for ours, theirs in zip(seconds[of], seconds[over], strict=True)]


def report(label, samples, unit, *, at_least=None, at_most=None):
    """Print the median of `samples` and their spread, beside the target if there is one."""
    median = statistics.median(samples)
    line = f"  {label:<28}{median:9.3f} {unit:<9} ({min(samples):.3f} to {max(samples):.3f})"
    if at_least is not None:
        line += f"  target at least {at_least:g}: {'met' if median >= at_least else 'MISSED'}"
    if at_most is not None:
        line += f"  target at most {at_most:g}: {'met' if median <= at_most else 'MISSED'}"
    print(line, flush=True)


def compare(rows, ours, targets):
    """Race loops of `rows` rows. `targets` says how many times faster than each rival to be."""
    seconds = race([ours, *targets])
    for name, rounds in seconds.items():
        report(name, [rows / 1e6 / elapsed for elapsed in rounds], "M rows/s")
    for rival, target in targets.items():
        ratios = speedups(seconds, of=ours.name, over=rival.name)
        report(f"{ours.name} / {rival.name}", ratios, "x", at_least=target)

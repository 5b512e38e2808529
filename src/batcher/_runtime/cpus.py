"""How many CPUs this process can count on, and which. Every default number of threads follows."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from batcher._core import keep_threads_on
from batcher._runtime.peers import processes_on_node

# With more threads than this, they compete with each other for memory bandwidth, and with the
# model.
MOST_BACKGROUND_THREADS = 4
SYSTEM_ROOT = "/"  # Where /proc and /sys lie.
# Each of these makes OpenMP bind the thread that loads it, and every later thread, to one core.
BINDING_VARIABLES = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"


def background_threads(num_threads: int | None) -> int:
    """`num_threads`, or for None a default that leaves one CPU to the loop itself.

    Work on the core's threads follows, so they are told here on which CPUs they may run.
    """
    if num_threads != 0:
        keep_threads_on(allowed_cpus())
    return min(usable_cpus() - 1, MOST_BACKGROUND_THREADS) if num_threads is None else num_threads


def usable_cpus() -> int:
    """The allowed CPUs that the quota pays for, less the shares of the job's other processes."""
    allowed, processes = allowed_cpus(), processes_on_node()
    # A launcher that gives each rank CPUs of its own can still use those of all of them.
    of_all = len(allowed | _affinity(os.getppid())) if processes > 1 else len(allowed)
    return max(1, min(len(allowed), min(of_all, _quota(SYSTEM_ROOT) or of_all) // processes))


def allowed_cpus() -> frozenset[int]:
    """The CPUs on which this process may run threads, whichever of its threads asks."""
    return _unbound(_affinity(os.getpid()) or frozenset(range(os.cpu_count() or 1)))


def run_on(cpus: frozenset[int]) -> None:
    """Let the calling thread, and those that it starts, use `cpus`."""
    with suppress(AttributeError, OSError):
        os.sched_setaffinity(0, cpus)


def _affinity(process: int) -> frozenset[int]:
    """The CPUs of a process, or with 0 of the calling thread. Empty if the system does not say."""
    try:
        return frozenset(os.sched_getaffinity(process))
    except (AttributeError, OSError):
        return frozenset()


@lru_cache(maxsize=1)
def _unbound(own: frozenset[int]) -> frozenset[int]:
    """A thread that OpenMP has bound to one of its places may start others in all of them."""
    if len(own) == os.cpu_count() or not any(name in os.environ for name in BINDING_VARIABLES):
        return own
    of_caller = _affinity(0)
    places = list(_openmp_places())
    run_on(of_caller)  # LLVM's and Intel's libraries bind the thread that first asks them anything.
    return own.union(*places) if own in places else own


def _openmp_places() -> Iterator[frozenset[int]]:
    """The groups of CPUs into which each loaded OpenMP library has cut those of the process."""
    import ctypes

    for path in set(re.findall(r"/.*/lib[gi]?omp[^/\n]*\.so.*", _text("/proc/self/maps"))):
        with suppress(AttributeError, OSError):
            library = ctypes.CDLL(path)
            for place in range(library.omp_get_num_places()):
                cpus = (ctypes.c_int * library.omp_get_place_num_procs(place))()
                library.omp_get_place_proc_ids(place, cpus)
                yield frozenset(cpus)


@cache
def _quota(root: str) -> int | None:
    """The whole CPUs' worth of time that the tightest control group allows, and at least 1."""
    limits = []
    for line in _text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers, and has the time and its period in one file.
        folder = f"{root}/sys/fs/cgroup/{'cpu' if controllers else ''}"
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for group in path.split("/"):
            folder = os.path.join(folder, group)
            words = " ".join(_text(os.path.join(folder, name)) for name in files).split()
            if len(words) == 2 and words[0].isdigit():
                limits.append(max(1, int(words[0]) // int(words[1])))
    return min(limits, default=None)


def _text(path: str) -> str:
    """What a file of the system says, or nothing if this system lacks it."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""

"""Running a test in a process of its own, and counting what a process holds."""

import faulthandler
import functools
import importlib
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

PATIENCE_SECONDS = 120
MEBIBYTE = 2**20
SLOW_TO_IMPORT = ["batcher", "numpy.testing", "pandas", "pyarrow.parquet", "pytest"]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
with_two_cpus = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="chooses among CPUs"
)


def isolated(test):
    """Run `test` in a new process, so that a crash or a hang fails it alone, with a traceback."""

    @functools.wraps(test)
    def run(**arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(SLOW_TO_IMPORT)
        with tempfile.NamedTemporaryFile("r") as log:
            call = test.__module__, test.__name__, arguments
            child = context.Process(target=_run_logged, args=(log.name, *call))
            child.start()
            child.join()
            assert child.exitcode == 0, log.read()

    return run


def _run_logged(log, module, name, arguments):
    os.dup2(os.open(log, os.O_WRONLY), 2)
    faulthandler.enable()
    end_if_stuck()
    getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def end_if_stuck():
    """Have the system end this process, even if no thread of it can run."""
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(PATIENCE_SECONDS)


def status(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def memory():
    """Resident bytes, less the pages of files."""
    return 1024 * status("RssAnon")


def threads():
    return status("Threads")


def thread_ids():
    return set(map(int, os.listdir("/proc/self/task")))


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def eventually(condition):
    """Whether `condition()` comes true. A thread is listed for a moment after it has ended."""
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()

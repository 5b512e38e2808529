"""What `import batcher` adds to `import numpy`, in a new process."""

import subprocess
import sys
import tempfile

from bench.harness import each_round, report

PROGRAM = """
import sys, time
sys.pycache_prefix, sys.dont_write_bytecode = sys.argv[1], False
import numpy
began = time.perf_counter()
import batcher
print(1e3 * (time.perf_counter() - began))
"""


def milliseconds(cache):
    return float(subprocess.check_output([sys.executable, "-c", PROGRAM, cache]))


def run():
    with tempfile.TemporaryDirectory() as cache:
        milliseconds(cache)  # compiles the bytecode, as an installer does
        report("import batcher", [milliseconds(cache) for _ in each_round(5)], "ms", at_most=30)

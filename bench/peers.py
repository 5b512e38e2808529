"""Packages beyond numpy that some suites and contenders need."""

import sys
from contextlib import contextmanager

required = False  # set by --peers


@contextmanager
def needed_by(name):
    """Leave the block, with a notice, if it imports a package that is not installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in ("batcher", "bench"):
            raise
        problem = f"{name} needs {error.name}, which `make bench-peers` installs"
        if required:
            sys.exit(problem)
        print(f"Left out: {problem}")

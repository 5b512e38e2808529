"""Run the named suites, or all of them."""

import argparse
import platform

import numpy as np

from bench import suites
from bench.harness import modules_of


def main():
    available = modules_of(suites)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of: {', '.join(available)}")
    names = parser.parse_args().suite or available
    if unknown := [name for name in names if name not in available]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(available)}")

    print(f"{platform.platform()}, Python {platform.python_version()}, numpy {np.__version__}")
    for name in names:
        print(f"\n== {name}: {available[name].__doc__.splitlines()[0]}")
        available[name].run()


if __name__ == "__main__":
    main()

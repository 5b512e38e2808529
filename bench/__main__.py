"""Run the named suites, or all of them."""

import argparse
import platform

import numpy as np

from bench import peers, suites
from bench.harness import modules_of, names_in


def main():
    available = names_in(suites)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of: {', '.join(available)}")
    parser.add_argument("--peers", action="store_true", help="fail if a peer is not installed")
    arguments = parser.parse_args()
    peers.required = arguments.peers
    if unknown := [name for name in arguments.suite if name not in available]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(available)}")

    print(f"{platform.platform()}, Python {platform.python_version()}, numpy {np.__version__}")
    for name, suite in modules_of(suites, arguments.suite).items():
        print(f"\n== {name}: {suite.__doc__.splitlines()[0]}")
        suite.run()


if __name__ == "__main__":
    main()

"""Run the named suites. With none, run the main ones, which take under two minutes."""

import argparse
import platform
import time

import numpy as np

from bench import headlines, options, peers, suites
from bench.harness import keep_freed_memory, modules_of, names_in
from bench.workloads import WORKLOADS

MAIN_SUITES = "throughput", "small", "cast", "scaling", "padded", "sequences", "augment", "imports"


def main():
    available = names_in(suites)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of: {', '.join(available)}")
    parser.add_argument("--all", action="store_true", help="run every suite")
    parser.add_argument("--peers", action="store_true", help="also require peers; draw the chart")
    parser.add_argument("--rounds", type=int, metavar="N", help="time everything N times")
    numbered = dict(enumerate(WORKLOADS, 1))
    listing = "; ".join(f"{number}: {workload}" for number, workload in numbered.items())
    parser.add_argument(
        "--workload", type=int, choices=numbered, help=f"for suites that can run any. {listing}"
    )
    arguments = parser.parse_args()
    peers.required = arguments.peers
    options.rounds, options.workload = arguments.rounds, numbered.get(arguments.workload)
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    if unknown := [name for name in arguments.suite if name not in available]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(available)}")

    keep_freed_memory()
    print(f"{platform.platform()}, Python {platform.python_version()}, numpy {np.__version__}")
    names = arguments.suite or (available if arguments.all or arguments.peers else MAIN_SUITES)
    for name, suite in modules_of(suites, names).items():
        print(f"\n== {name}: {suite.__doc__.splitlines()[0]}")
        began = time.perf_counter()
        suite.run()
        print(f"({name} took {time.perf_counter() - began:.0f} s)")
    if arguments.peers and not (arguments.suite or arguments.workload):
        from bench import chart

        chart.save(headlines.recorded)
        print(f"\nDrew {chart.PATH}")


if __name__ == "__main__":
    main()

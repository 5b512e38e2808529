"""Benchmarks, run as `python -m bench [--all | --peers] [--rounds N] [--workload N] [SUITE ...]`.

To add a suite, put a module with a docstring and a `run()` in `bench/suites`.
To add a contender, put a module in `bench/contenders`, whose docstring says what it needs.
Either may import other packages. It is left out when one is missing, unless `--peers` is given.
"""

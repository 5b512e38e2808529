"""Benchmarks, run as `python -m bench [--peers] [SUITE ...]`.

To add a suite, put a module with a docstring and a `run()` in `bench/suites`.
To add a contender, put a module with a `batches(features, labels, batch_size)` in
`bench/contenders`.
Either may import other packages. It is left out when one is missing, unless `--peers` is given.
"""

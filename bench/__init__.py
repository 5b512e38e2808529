"""Benchmarks, run as `python -m bench [SUITE ...]`.

To add a suite, put a module with a docstring and a `run()` in `bench/suites`.
To add a contender, put a module with a `batches(features, labels, batch_size)` in
`bench/contenders`.
"""

"""One shuffled epoch of features and labels, set-up included.

A loader's one-off conversion of the data is printed but not counted, since many epochs share it.
Slow loaders are timed by `harness.time_prefix`, and checked on their first `CHECKED_ROWS` rows.
"""

import math
import time
from functools import partial

from bench import contenders, headlines
from bench.ceiling import memcpy
from bench.harness import Contender, modules_of, race, report, speedups, time_prefix
from bench.workloads import WORKLOADS, check_epoch, check_prefix, chosen

ROUNDS, CHECKED_ROWS = 11, 100_000
# How many times faster to be than the best hand loop, in the order of WORKLOADS.
TARGETS = 8, 6, 2.2, 2, 1.4, 1.4
HEADLINES = {
    WORKLOADS[1]: "2M rows of 12 floats, batch 1,000",
    WORKLOADS[3]: "60k rows of 784 bytes, batch 128",
}


def enter(module, features, labels, batch_size):
    job = features, labels, batch_size
    start, check = partial(module.batches, *job), partial(check_epoch, *job)
    if hasattr(module, "prepare"):
        began = time.perf_counter()
        start = partial(module.batches, module.prepare(*job))
        print(f"  {module.NAME} prepares in {time.perf_counter() - began:.2f} s, not counted")
    if module.KIND != "loader":
        return Contender(module.NAME, start, check)
    if len(labels) > CHECKED_ROWS:
        check = partial(check_prefix, *job, CHECKED_ROWS // batch_size)
    clock = partial(time_prefix, length=math.ceil(len(labels) / batch_size))
    return Contender(module.NAME, start, check, clock)


def measure(workload, modules):
    print(workload)
    data = workload.make()
    ceiling = memcpy(*data)
    field = [enter(module, *data, workload.batch_size) for module in modules]
    seconds = race([*field, ceiling], ROUNDS)
    rates = {name: [workload.rows / 1e6 / each for each in seconds[name]] for name in seconds}
    medians = {name: report(name, rates[name], "M rows/s") for name in rates}
    for kind, target in ("hand loop", TARGETS[WORKLOADS.index(workload)]), ("loader", None):
        if rivals := [module.NAME for module in modules if kind == module.KIND]:
            ratios = speedups(seconds, of="batcher", over=max(rivals, key=medians.get))
            report(f"batcher / best {kind}", ratios, "x", at_least=target)
    # The widest rows are bound by bandwidth, so for them either of the two targets will do.
    share = speedups(seconds, of="batcher", over=ceiling.name)
    report("batcher / ceiling", share, "x", at_least=0.9 if workload == WORKLOADS[-1] else None)
    if job := HEADLINES.get(workload):
        rivals = [module.NAME for module in modules if module.KIND != "ours"]
        headlines.record("Arrays", job, "M rows/s", workload.rows / 1e6, seconds, "batcher", rivals)


def run():
    modules = modules_of(contenders).values()
    for workload in chosen(*WORKLOADS):
        measure(workload, modules)

"""How long a loop with a 1 ms step waits for data, and what idle workers cost.

Waiting is all the time outside the step, from making the loader to the end of its epoch.
"""

import time

from bench.contenders import batcher
from bench.harness import each_round, report
from bench.workloads import WORKLOADS, check_epoch, chosen

STEP_SECONDS, IDLE_SECONDS = 0.001, 0.1


def step_with_gil():
    end = time.perf_counter() + STEP_SECONDS
    while time.perf_counter() < end:
        pass


def step_without_gil():
    time.sleep(STEP_SECONDS)


def percent_waiting(job, step):
    began, stepping = time.perf_counter(), 0.0
    for _ in batcher.batches(*job):
        before = time.perf_counter()
        step()
        stepping += time.perf_counter() - before
    return 100 * (1 - stepping / (time.perf_counter() - began))


def percent_cpu_while_idle(job):
    """The whole process's use of one CPU, while an open loop is not asked for anything."""
    with iter(batcher.batches(*job)) as loop:
        next(loop)
        time.sleep(IDLE_SECONDS / 2)  # read-ahead fills up
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        return 100 * (time.process_time() - before) / IDLE_SECONDS


def run():
    (workload,) = chosen(WORKLOADS[4])
    print(workload)
    job = *workload.make(), workload.batch_size
    check_epoch(*job, batcher.batches(*job))
    for label, step in ("step holds the GIL", step_with_gil), ("step frees it", step_without_gil):
        report(label, [percent_waiting(job, step) for _ in each_round()], "% waiting", at_most=2)
    report("idle", [percent_cpu_while_idle(job) for _ in each_round()], "% CPU", at_most=1)

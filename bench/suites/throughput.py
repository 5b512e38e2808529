"""One shuffled epoch of features and labels, set-up included."""

from functools import partial

from bench import contenders
from bench.ceiling import memcpy
from bench.harness import Contender, modules_of, race, report, speedups
from bench.workloads import WORKLOADS, check_epoch

TARGET_OVER_TAKE = 1.2


def measure(workload):
    features, labels = workload.make()
    job = features, labels, workload.batch_size
    field = [
        Contender(name, partial(module.batches, *job), partial(check_epoch, *job))
        for name, module in modules_of(contenders).items()
    ]
    return race([*field, memcpy(features, labels)])


def run():
    for workload in WORKLOADS:
        print(workload)
        seconds = measure(workload)
        for name, rounds in seconds.items():
            report(name, [workload.rows / 1e6 / elapsed for elapsed in rounds], "M rows/s")
        ratios = speedups(seconds, of="batcher", over="np_take")
        report("batcher / np_take", ratios, "x", at_least=TARGET_OVER_TAKE)

"""One shuffled epoch of uint8 images, as float32 between 0 and 1."""

from functools import partial

import numpy as np

from bench.contenders import batcher, np_take
from bench.harness import Contender, compare
from bench.workloads import WORKLOADS, check_epoch

SCALE = np.float32(1 / 255)


def cast(*job):
    return batcher.batches(*job).cast("float32", column=0, scale=SCALE)


def take_then_scale(*job):
    for images, labels in np_take.batches(*job):
        scaled = images.astype(np.float32)
        scaled *= SCALE
        yield scaled, labels


def run():
    for workload in WORKLOADS[3:5]:
        print(workload)
        images, labels = workload.make()
        job = images, labels, workload.batch_size
        check = partial(check_epoch, images * SCALE, labels, workload.batch_size)
        rival = Contender("take, astype", partial(take_then_scale, *job), check)
        ours = Contender("batcher", partial(cast, *job), check)
        compare(workload.rows, ours, {rival: 2}, rounds=21)

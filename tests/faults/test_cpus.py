"""The default number of threads, in a container, beside other ranks and under OpenMP's binding."""

import ctypes
import ctypes.util
import os
import threading

import pytest
from helpers import wide_rows
from process import isolated, on_linux, thread_ids, with_two_cpus

from batcher import AUTOTUNE, Batcher, Dataset
from batcher._runtime import cpus

pytestmark = on_linux


def default_threads():
    before = thread_ids()
    with iter(Batcher(wide_rows(400), 3)) as batches:
        next(batches)
        return thread_ids() - before


def autotuned_threads():
    with iter(Dataset.range(9).map(abs, AUTOTUNE)) as rows:
        next(rows)
        return [each for each in threading.enumerate() if each.name == "batcher"]


def pretend(root, own=16, of_launcher=16, files=None, variables=None):
    """Make this process see a machine that has those CPUs, system files and variables."""
    os.sched_getaffinity = lambda process: {*range(of_launcher if process == os.getppid() else own)}
    cpus.SYSTEM_ROOT = str(root)
    os.environ.clear()
    os.environ.update(variables or {})
    for name, text in (files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def version_2(path, **limits):
    folders = {"top": "", "pod": "pod/", "job": "pod/job/"}
    files = {f"sys/fs/cgroup/{folders[name]}cpu.max": text for name, text in limits.items()}
    return {"proc/self/cgroup": f"0::{path}", **files}


def version_1(quota):
    return {
        "proc/self/cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/docker/not-mounted-here\n0::/",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": str(quota),
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
    }


MACHINES = {
    "no limit": ({"files": version_2("/", top="max 100000")}, 16),
    "a quota": ({"files": version_2("/", top="150000 50000")}, 3),
    "half a CPU": ({"files": version_2("/", top="50000 100000")}, 1),
    "a quota further up": (
        {"files": version_2("/pod/job", pod="250000 100000", job="800000 100000")},
        2,
    ),
    "a quota above the CPUs": ({"own": 2, "files": version_2("/", top="900000 100000")}, 2),
    "a quota of version 1": ({"files": version_1(200_000)}, 2),
    "no limit of version 1": ({"files": version_1(-1)}, 16),
    "torchrun": ({"variables": {"LOCAL_WORLD_SIZE": "8"}}, 2),
    "more ranks than CPUs": ({"variables": {"LOCAL_WORLD_SIZE": "32"}}, 1),
    "ranks under a quota": (
        {"variables": {"LOCAL_WORLD_SIZE": "2"}, "files": version_1(600_000)},
        3,
    ),
    "ranks bound by srun": ({"own": 4, "variables": {"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}}, 4),
    "mpirun": ({"variables": {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}}, 4),
    "Lightning": ({"variables": {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "4"}}, 4),
    "ranks on other nodes": ({"variables": {"MASTER_ADDR": "node0", "WORLD_SIZE": "64"}}, 16),
    "variables that say nothing": (
        {"variables": {"LOCAL_WORLD_SIZE": "", "MPI_LOCALNRANKS": "0"}},
        16,
    ),
}


@pytest.mark.parametrize("name", MACHINES)
@isolated
def test_default_threads_fit_the_share_of_this_process(name, tmp_path):
    machine, share = MACHINES[name]
    pretend(tmp_path, **machine)
    assert len(default_threads()) == min(share - 1, 4)
    assert len(autotuned_threads()) == share


def cpus_of_a_worker(_):
    return len(os.sched_getaffinity(0))


@with_two_cpus
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GNU OpenMP")
@isolated
def test_threads_and_workers_escape_the_binding_of_openmp(tmp_path):
    """OpenMP binds the thread that loads it to one CPU, as on `import torch`."""
    cpus.SYSTEM_ROOT, allowed = str(tmp_path), set(sorted(os.sched_getaffinity(0))[:2])
    os.sched_setaffinity(0, allowed)
    os.environ["OMP_PROC_BIND"] = "true"
    ctypes.CDLL(ctypes.util.find_library("gomp"))
    bound = os.sched_getaffinity(0)
    assert len(bound) == 1
    assert [os.sched_getaffinity(each) for each in default_threads()] == [allowed - bound]
    assert list(Dataset.range(4).map(cpus_of_a_worker, 2)) == [2] * 4
    assert list(Dataset.range(4).map(cpus_of_a_worker, processes=True)) == [2] * 4
    assert os.sched_getaffinity(0) == bound

"""The other processes of a job. Neither torch nor accelerate is ever imported to find them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

# torchrun and its kin, Open MPI, MPICH and srun each give the ranks on this node in one of these.
LOCAL_RANKS_VARIABLES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def _group() -> Any:
    """`torch.distributed`, if this process is one of several ranks."""
    distributed: Any = sys.modules.get("torch.distributed")
    # A torch that was built without support for ranks lacks this function.
    is_running = hasattr(distributed, "is_initialized") and distributed.is_initialized()
    return distributed if is_running and distributed.get_world_size() > 1 else None


def _dataloader_workers() -> int:
    """The number of workers of the DataLoader that this process works for, or else 1."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return int(worker.num_workers) if worker else 1


def _ranks_on_node() -> int:
    for name in LOCAL_RANKS_VARIABLES:
        if ranks := _leading_number(name):
            return ranks
    # Lightning and torch.multiprocessing set none of those, but ranks that meet here are all here.
    if os.environ.get("MASTER_ADDR") not in ("localhost", "127.0.0.1", "::1"):
        return 1
    group = _group()
    return int(group.get_world_size()) if group else _leading_number("WORLD_SIZE") or 1


def _leading_number(variable: str) -> int:
    """The number that a variable starts with, or 0. Slurm lists those of all nodes: "4(x2),3"."""
    digits = variable in os.environ and re.match("[0-9]+", os.environ[variable])
    return int(digits[0]) if digits else 0


def processes_on_node() -> int:
    """How many processes of this job, this one included, load data on this machine."""
    return _ranks_on_node() * _dataloader_workers()


def batcher_warning() -> str | None:
    """The warning for a `Batcher` with no `world_size`, among several workers or ranks."""
    if (workers := _dataloader_workers()) > 1:
        peers = f"{workers} DataLoader workers"
        remedy = "the id and num_workers of get_worker_info()"
    elif group := _group():
        peers = f"{group.get_world_size()} ranks"
        remedy = "under accelerate, call batcher.huggingface.prepare"
    else:
        return None
    return (
        f"this Batcher has no world_size, so each of the {peers} gets every row; pass rank and "
        f"world_size ({remedy}), or world_size=1 if that is meant"
    )


def chain_warning() -> str | None:
    """The warning for a chain that is not shared out, if accelerate runs several processes.

    `accelerator.prepare` returns a dataset as it is, so each process would get every row.
    """
    state = sys.modules.get("accelerate.state")
    if state is None or state.PartialState._shared_state.get("num_processes", 1) == 1:
        return None
    return (
        "accelerate shares out only a DataLoader, so each process gets every row of this dataset; "
        "call batcher.huggingface.prepare, or distribute(0, 1) if a world_size of 1 is meant"
    )


def with_states_of_ranks(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, and the states of all ranks if they differ. Every rank must call it."""
    group = _group()
    if group is None:
        return state
    states = [state] * group.get_world_size()
    group.all_gather_object(states, state)
    return state if all(each == state for each in states) else {**state, "ranks": states}


def state_of_this_rank(state: Any) -> Any:
    """This rank's own state, if `state` has one for each present rank, and otherwise `state`."""
    group = _group()
    states = state.get("ranks") if isinstance(state, Mapping) else None
    if group and isinstance(states, list) and len(states) == group.get_world_size():
        return states[group.get_rank()]
    return state

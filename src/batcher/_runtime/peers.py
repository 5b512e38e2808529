"""The other processes of a job. Neither torch nor accelerate is ever imported to find them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


def _group() -> Any:
    """`torch.distributed`, if this process is one of several ranks."""
    distributed = sys.modules.get("torch.distributed")
    is_running = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if distributed and is_running and distributed.get_world_size() > 1 else None


def batcher_warning() -> str | None:
    """The warning for a `Batcher` with no `world_size`, among several workers or ranks."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    if worker and worker.num_workers > 1:
        peers = f"{worker.num_workers} DataLoader workers"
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

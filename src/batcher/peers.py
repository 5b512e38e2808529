"""Other processes that would take the same rows as this one. torch is never imported for this."""

from __future__ import annotations

import sys


def unshared_rows_warning() -> str | None:
    """What to tell a `Batcher` that has no `world_size`, if it is one of several."""
    data, distributed = sys.modules.get("torch.utils.data"), sys.modules.get("torch.distributed")
    worker = data and data.get_worker_info()
    if worker and worker.num_workers > 1:
        peers = f"{worker.num_workers} DataLoader workers"
        remedy = "the id and num_workers of get_worker_info()"
    elif distributed and distributed.is_available() and distributed.is_initialized():
        if (ranks := distributed.get_world_size()) == 1:
            return None
        peers, remedy = f"{ranks} ranks", "under accelerate, call batcher.huggingface.prepare"
    else:
        return None
    return (
        f"this Batcher has no world_size, so each of the {peers} gets every row; pass rank and "
        f"world_size ({remedy}), or world_size=1 if that is meant"
    )

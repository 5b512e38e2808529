"""A job on a bucket of Parquet, for `torchrun`. It notes the rows of each step, and checkpoints."""

import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist

from batcher import Batcher, read_parquet


def main(folder, options, kill_at_step):
    rank, world_size = dist.get_rank(), dist.get_world_size()
    rows = read_parquet("s3://data/train", "n", lazy=True, storage_options=options)
    blocks = {"shuffle": True, "seed": 0, "block_size": "chunks", "buffer_size": 400}
    loader = Batcher(rows, 20, rank=rank, world_size=world_size, **blocks)
    path, trained = folder / "checkpoint.json", []
    if path.exists():
        state, trained = json.loads(path.read_text())
        loader.load_state_dict(state)
    for step, batch in enumerate(loader, 1):
        if step == kill_at_step and rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.all_gather_object(parts := [None] * world_size, batch.tolist())
        trained += [row for part in parts for row in part]
        if rank == 0 and step % 5 == 0:
            path.write_text(json.dumps([loader.state_dict(), trained]))
    (folder / "trained.json").write_text(json.dumps(trained))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]))
    dist.destroy_process_group()

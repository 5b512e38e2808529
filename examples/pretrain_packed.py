"""Pre-train on two memory-mapped corpora, mixed and packed, and go on with fewer ranks.

    torchrun --standalone --nproc-per-node 2 examples/pretrain_packed.py run --kill-at-step 25
    torchrun --standalone --nproc-per-node 1 examples/pretrain_packed.py run

The second command loads the checkpoint of the first. Each step has the same tokens on any number
of ranks, so it ends with the weights of a run that was never killed, to within rounding.
"""

import argparse
import os
import signal
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

# If torch first imports this after the process group is made, it keeps the group's threads alive,
# and they can abort the process as it exits.
import torch.distributed.nn
from tiny_transformer import VOCABULARY, TinyTransformer, counting_texts, packed_loss

from batcher import Dataset, Ragged

LENGTH, BATCH_SIZE, STEPS, STEPS_PER_CHECKPOINT = 64, 8, 60, 10


def write_corpora(folder):
    for name, count, stride in (("web", 2000, 1), ("code", 300, 2)):
        texts = Ragged.from_rows(counting_texts(count, stride), "uint16")
        np.save(folder / f"{name}-tokens.npy", texts.values)
        np.save(folder / f"{name}-offsets.npy", texts.offsets)


def corpus(folder, name, seed):
    parts = (np.load(folder / f"{name}-{part}.npy", "r") for part in ("tokens", "offsets"))
    return Dataset.from_tensor_slices(Ragged(*parts)).shuffle(seed=seed).repeat()


def train(folder, kill_at_step):
    rank, world_size = dist.get_rank(), dist.get_world_size()
    texts = Dataset.mix([corpus(folder, "web", 0), corpus(folder, "code", 1)], [0.8, 0.2])
    batches = texts.pack(LENGTH, split=True).batch(BATCH_SIZE).distribute(rank, world_size)
    loader = batches.cast("int64", column=0).as_torch()

    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(TinyTransformer(VOCABULARY, LENGTH))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    stateful = {"model": model, "optimizer": optimizer, "loader": loader}
    path, done = folder / "checkpoint.pt", 0
    if path.exists():
        checkpoint = torch.load(path)
        for name, part in stateful.items():
            part.load_state_dict(checkpoint[name])
        done = checkpoint["step"]
    print(f"rank {rank} of {world_size} starts after step {done}", flush=True)

    for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
        optimizer.zero_grad()
        loss = packed_loss(model, *batch)
        loss.backward()
        optimizer.step()
        if rank == 0 and step % STEPS_PER_CHECKPOINT == 0:  # ranks share one loader state
            states = {name: part.state_dict() for name, part in stateful.items()}
            torch.save(states | {"step": step}, folder / "partial.pt")
            (folder / "partial.pt").replace(path)
            print(f"step {step}, loss: {loss.item():.3f}", flush=True)
        if rank == world_size - 1 and step == kill_at_step:
            os.kill(os.getpid(), signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the corpora and the checkpoint go")
    parser.add_argument("--kill-at-step", type=int, help="kill the last rank here")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    # Each launch meets in a file of its own, which is named after torchrun's process.
    meeting = folder / f"ranks-{os.getppid()}"
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=world_size)
    if rank == 0 and not (folder / "checkpoint.pt").exists():
        write_corpora(folder)
    dist.barrier()
    train(folder, arguments.kill_at_step)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

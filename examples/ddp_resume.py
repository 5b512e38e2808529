"""Train with DistributedDataParallel on one machine, and survive the loss of a rank.

    torchrun --standalone --nproc-per-node 2 --max-restarts 1 \\
        examples/ddp_resume.py checkpoints --kill-at-step 23

torchrun starts the ranks again, they load the latest checkpoint, and training ends with the
same weights as a run that was never interrupted.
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
from torch.nn.parallel import DistributedDataParallel

from batcher import Batcher

STEPS_PER_CHECKPOINT = 5


def make_data():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((500, 8), dtype="float32")
    noise = rng.standard_normal((500, 1), dtype="float32")
    return features, features.sum(axis=1, keepdims=True) + noise


def save(checkpoint, path):
    """Write all or nothing: the process may die at any moment."""
    partial = path.with_suffix(".partial")
    torch.save(checkpoint, partial)
    partial.replace(path)


def train(folder, kill_at_step):
    rank, world_size = dist.get_rank(), dist.get_world_size()
    loader = Batcher(
        make_data(),
        batch_size=16,
        shuffle=True,
        seed=0,
        epochs=3,
        drop_last=True,
        rank=rank,
        world_size=world_size,
    )
    torch.manual_seed(0)
    model = DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    stateful = {"model": model, "optimizer": optimizer, "loader": loader}

    path, step = folder / "checkpoint.pt", 0
    if path.exists():
        checkpoint = torch.load(path)
        for name, part in stateful.items():
            part.load_state_dict(checkpoint[name])
        step = checkpoint["step"]
    print(f"rank {rank} starts after step {step} of {len(loader)}", flush=True)

    for x, y in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(torch.from_numpy(x)), torch.from_numpy(y)).backward()
        optimizer.step()
        step += 1
        if rank == 0 and step % STEPS_PER_CHECKPOINT == 0:  # ranks share one loader state
            states = {name: part.state_dict() for name, part in stateful.items()}
            save(states | {"step": step}, path)
        if rank == world_size - 1 and step == kill_at_step:
            os.kill(os.getpid(), signal.SIGKILL)

    if rank == 0:
        save(model.module.state_dict(), folder / "weights.pt")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where checkpoints and the final weights go")
    parser.add_argument("--kill-at-step", type=int, help="kill the last rank here, once")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    # Each attempt meets in a file of its own, so none reads the addresses of ranks that have died.
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    meeting = folder / f"ranks-{os.environ['TORCHELASTIC_RUN_ID']}-{attempt}"
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=world_size)
    train(folder, arguments.kill_at_step if attempt == 0 else None)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

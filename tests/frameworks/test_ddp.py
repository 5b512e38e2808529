"""A torchrun job that loses a rank ends with the weights of one that did not."""

import re

import torch
from helpers import LOOPBACK, TESTS, run_python


def torchrun(folder, *arguments):
    """The steps after which ranks started, and the final weights."""
    # torchrun's TCP store would listen on every interface, so the launcher meets in a file.
    printed = run_python(
        *["-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"],
        *["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}.store"],
        "--local-addr=127.0.0.1",
        *[TESTS.parent / "examples" / "ddp_resume.py", folder, *arguments],
        GLOO_SOCKET_IFNAME=LOOPBACK,
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
    )
    starts = sorted(map(int, re.findall(r"starts after step (\d+)", printed)))
    return starts, torch.load(folder / "weights.pt")


def test_a_killed_rank_changes_no_bit_of_the_weights(tmp_path):
    starts, unbroken = torchrun(tmp_path / "unbroken")
    assert starts == [0, 0]
    assert torch.allclose(unbroken["weight"], torch.ones(1, 8), atol=0.4)

    # An epoch has 15 steps, so the kill and the checkpoint before it are inside the second.
    starts, resumed = torchrun(tmp_path / "killed", "--kill-at-step=23")
    assert starts == [0, 0, 20, 20]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)

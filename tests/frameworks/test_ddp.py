"""A torchrun job that loses a rank ends with the weights of one that did not."""

import re

import torch
from helpers import run_example_on_ranks


def torchrun(folder, *arguments):
    """The steps after which ranks started, and the final weights."""
    printed = run_example_on_ranks(
        "ddp_resume.py", 2, f"{folder}.store", folder, *arguments, restarts=1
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

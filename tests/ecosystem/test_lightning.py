"""Lightning takes a dataset as its loader on two processes."""

import json
import os
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import torch.distributed as dist
from helpers import LOOPBACK, TESTS, run_python

from batcher import Permutation


def test_ranks_share_a_new_order_in_each_epoch(tmp_path):
    def rows_by_epoch(rank):
        printed = run_python(
            *[__file__, (tmp_path / "store").as_uri()],
            LOCAL_RANK=str(rank),
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT="0",
            GLOO_SOCKET_IFNAME=LOOPBACK,
            PYTHONPATH=os.pathsep.join(sys.path),
        )
        return [json.loads(rows) for rows in re.findall(r"rows (\[.*\])", printed)]

    orders = [Permutation(32, 0, epoch)[:].reshape(-1, 2, 4) for epoch in range(3)]
    expected = [[order[:, rank].ravel().tolist() for order in orders] for rank in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(rows_by_epoch, range(2))) == expected


if __name__ == "__main__":
    # Lightning's TCP store would listen on every interface, so the ranks meet in a file first.
    dist.init_process_group("gloo", sys.argv[1], rank=int(os.environ["LOCAL_RANK"]), world_size=2)
    runpy.run_path(str(TESTS.parent / "examples" / "lightning_fit.py"), run_name="__main__")

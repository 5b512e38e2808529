"""Lazy Parquet from an S3 server on loopback, with and without a delay on each request."""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import moto  # noqa: F401
import pyarrow.parquet as pq
import s3fs

from bench.harness import Contender, race, report, speedups
from bench.stores import Parquet, check_epoch, epoch

ROWS, DELAY = 1 << 18, 0.02
STORE = Parquet()


@contextmanager
def server(delay_file):
    """The `storage_options` of a new server. The client is given all that it might look up."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    delay_file.write_text("0")
    command = [sys.executable, "-m", "bench.s3_server", delay_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            endpoint = f"http://127.0.0.1:{int(process.stdout.readline())}"
            region = {"region_name": "us-east-1"}
            yield {"endpoint_url": endpoint, "key": "k", "secret": "s", "client_kwargs": region}
        finally:
            process.kill()


def fill_bucket(options):
    system = s3fs.S3FileSystem(**options)
    system.call_s3("create_bucket", Bucket="rows")
    for number, table in enumerate(STORE.tables(ROWS)):
        pq.write_table(table, content := io.BytesIO(), STORE.chunk_rows)
        system.pipe_file(f"rows/train/{number:03}.parquet", content.getvalue())


def run():
    print(f"{ROWS:,} rows of 1 KB in row groups of {STORE.chunk_rows:,}, with the opening of files")
    with tempfile.TemporaryDirectory() as folder, server(Path(folder) / "delay") as options:
        fill_bucket(options)

        def start(delay):
            (Path(folder) / "delay").write_text(str(delay))
            return epoch(STORE.lazy("s3://rows/train", storage_options=options))

        check = partial(check_epoch, ROWS)
        delays = {"no delay": 0, f"{DELAY * 1e3:.0f} ms": DELAY}
        seconds = race([Contender(name, partial(start, delays[name]), check) for name in delays])
    for name, samples in seconds.items():
        report(name, [ROWS / 1e3 / each for each in samples], "k rows/s")
    quick, slow = delays
    report(f"{slow} / {quick}", speedups(seconds, slow, quick), "x", at_least=0.7)

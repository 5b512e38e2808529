"""Files on an S3 server and a web server, both on loopback."""

import functools
import http.server
import io
import json
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
import zarr
from helpers import TESTS, assert_same, rows_of, run_example_on_ranks
from resuming import loaded, saved

from batcher import Batcher, DataError, Lazy, read_csv, read_lines, read_parquet

ROWS, SECRET = 3000, "not-a-real-secret"
SERVER = """if True:
    from moto.server import create_backend_app
    from werkzeug.serving import make_server
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
    print(server.port, flush=True)
    server.serve_forever()
"""


@pytest.fixture(scope="module", autouse=True)
def _with_no_look_up_of_instance_metadata():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


def parquet_of(numbers):
    pq.write_table(
        pa.table({"n": numbers}), file := io.BytesIO(), row_group_size=50, compression=None
    )
    return file.getvalue()


@contextmanager
def s3_server():
    """A new server whose bucket has `ROWS` numbers in three files: its process, and its options."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as process:
        try:
            options = {
                "endpoint_url": f"http://127.0.0.1:{int(process.stdout.readline())}",
                "key": "batcher",
                "secret": SECRET,
                "client_kwargs": {"region_name": "us-east-1"},
                "config_kwargs": {"retries": {"total_max_attempts": 1}},
            }
            system = s3fs.S3FileSystem(**options)
            system.call_s3("create_bucket", Bucket="data")
            for part, numbers in enumerate(np.split(np.arange(ROWS), 3)):
                system.pipe_file(f"data/train/part={part}/0.parquet", parquet_of(numbers))
            system.pipe_file("data/train/_SUCCESS", b"")
            yield process, options
        finally:
            process.kill()


@pytest.fixture(scope="module")
def options():
    with s3_server() as (_, options):
        yield options


@pytest.mark.parametrize("how", [{}, {"stream": True}, {"lazy": True}], ids=str)
@pytest.mark.parametrize("files", ["s3://data/train", "s3://data/train/*/*.parquet"])
def test_a_folder_and_a_glob_give_every_row(files, how, options):
    rows = read_parquet(files, ("n", "part"), storage_options=options, **how).to_arrays()
    assert_same(rows, (np.arange(ROWS), np.arange(ROWS, dtype="int32") // 1000))


def test_a_job_that_loses_one_of_two_ranks_ends_on_one_with_every_row_once(options, tmp_path):
    def torchrun(ranks, kill_at_step):
        job, store = TESTS / "frameworks" / "bucket_job.py", tmp_path / f"store-{ranks}"
        run_example_on_ranks(job, ranks, store, tmp_path, json.dumps(options), str(kill_at_step))

    with pytest.raises(AssertionError, match="SIGKILL"):
        torchrun(2, kill_at_step=23)
    checkpoint = (tmp_path / "checkpoint.json").read_text()
    assert len(json.loads(checkpoint)[1]) == 20 * 2 * 20
    assert SECRET not in checkpoint
    torchrun(1, kill_at_step=0)
    assert sorted(json.loads((tmp_path / "trained.json").read_text())) == list(range(ROWS))


def test_an_object_that_is_replaced_by_one_of_the_same_size_is_an_error(options):
    system = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    system.pipe_file("data/one.parquet", first := parquet_of(np.arange(10)))
    rows = read_parquet("s3://data/one.parquet", lazy=True, storage_options=options)
    system.pipe_file("data/one.parquet", second := parquet_of(np.arange(10)[::-1].copy()))
    assert len(first) == len(second)
    with pytest.raises(DataError, match=r"s3://data/one\.parquet has changed"):
        list(rows)


def test_a_server_that_dies_is_an_error_and_another_gives_the_rest(options):
    def build(options):
        rows = read_parquet("s3://data/train", "n", lazy=True, storage_options=options)
        return Batcher(rows, 50, shuffle=True, seed=0, block_size="chunks", buffer_size=200)

    with s3_server() as (process, doomed):
        loader, batches = build(doomed), []
        with pytest.raises(DataError, match=r"s3://data/train/part=\d/0\.parquet") as caught:
            for batch in loader:
                batches.append(batch)
                if len(batches) == 10:
                    process.kill()
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert rows_of(batches) + rows_of(loaded(saved(loader), build(options))) == rows_of(
        build(options)
    )


def test_zarr_in_a_bucket_is_read_through_lazy(options):
    values = np.arange(1.0, 601).reshape(300, 2)
    array = zarr.create_array("s3://data/x", data=values, chunks=(20, 2), storage_options=options)
    batches = (Batcher(x, 7, shuffle=True, seed=0, block_size=20) for x in (Lazy(array), values))
    assert_same(*map(list, batches))


@pytest.fixture
def site(tmp_path):
    """A web server of `tmp_path` that sends no ranges. It fails once it has a `status`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(server.status) if server.status else super().send_head()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.status, server.url = None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_web_server_that_sends_no_ranges_will_do_for_small_files(site, tmp_path):
    (tmp_path / "t.csv").write_text("n\n1\n2\n")
    (tmp_path / "t.parquet").write_bytes(parquet_of(np.arange(120)))
    (tmp_path / "large.txt").write_bytes(b"line\n" * (2 << 20))
    assert list(read_csv(f"{site.url}/t.csv?token={SECRET}", "n", stream=True)) == [1, 2]
    assert list(read_parquet(f"{site.url}/t.parquet", "n", lazy=True)) == list(range(120))
    with pytest.raises(FileNotFoundError, match=r"/none\.csv'$"):
        read_csv(f"{site.url}/none.csv?{SECRET}")
    with pytest.warns(UserWarning, match="download it"):
        assert read_lines(f"{site.url}/large.txt", stream=True, num_threads=0).peek() == "line"


def test_a_web_server_that_fails_is_not_taken_for_a_missing_file(site, tmp_path):
    (tmp_path / "t.parquet").write_bytes(parquet_of(np.arange(120)))
    rows = read_parquet(url := f"{site.url}/t.parquet?token={SECRET}", lazy=True)
    site.status = 503
    for attempt in lambda: list(rows), lambda: read_parquet(url):
        with pytest.raises(OSError, match=r"t\.parquet cannot be read.*503") as caught:
            attempt()
        assert SECRET not in str(caught.value)


def test_the_credentials_of_a_zarr_array_are_not_shown(site, tmp_path):
    zarr.create_array(tmp_path / "x", data=np.arange(1, 9), chunks=(4,))
    url = site.url.replace("//", f"//me:{SECRET}@") + "/x"
    options = {"params": {"signature": SECRET}}
    lazy = Lazy(zarr.open_array(url, mode="r", zarr_format=3, storage_options=options))
    site.status = 503
    with pytest.raises(DataError, match="503") as caught:
        list(Batcher(lazy, 4))
    assert SECRET not in repr(lazy) + "".join(traceback.format_exception(caught.value))

"""Every reader takes URLs, fetches only what it reads, and gives no credentials away."""

import gzip
import io
import json
import pickle
import traceback
import zipfile
from typing import ClassVar

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same, rows_of, run_python
from kinds import COMPRESSIBLE, KINDS
from pictures import encoded, noise
from reading import refused, write
from resuming import loaded, saved, saved_after
from stores import until_error

import batcher
from batcher import Batcher, DataError, Dataset, image, read_lines, read_parquet
from batcher._io import remote

SECRET = "hunter2-secret"
KEYS = {"storage_options": {"login": {"token": SECRET}}}


class Bucket(fsspec.AbstractFileSystem):
    """Objects in a dict, behind a token. It counts what it sends, and fails past `budget` bytes."""

    protocol = "bucket"
    objects: ClassVar = {}
    sent, budget = 0, np.inf

    def __init__(self, login=None, **options):
        super().__init__(**options)
        self.token = (login or {}).get("token")

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path).rpartition("@")[2].partition("?sig=")[0]

    def ls(self, path, detail=True, **_):
        if self.token != SECRET:
            raise PermissionError(f"the token {self.token} is wrong")
        entries = {}
        for name, content in self.objects.items():
            if name == path or name.startswith(f"{path}/"):
                child = "/".join(name.split("/")[: path.count("/") + 2])
                kind = "file" if child == name else "directory"
                entries[child] = {"type": kind, "size": len(content), "ETag": hash(content)}
        return [{"name": name, **entry} for name, entry in entries.items()]

    def cat_file(self, path, start=None, end=None, **_):
        if path not in self.objects:
            raise FileNotFoundError(path)
        content = self.objects[path][start:end]
        if (start or 0) + len(content) > Bucket.budget:
            raise RuntimeError(f"reset by https://me:{SECRET}@host/{path}?signature={SECRET}x")
        Bucket.sent += len(content)
        return content


@pytest.fixture(autouse=True)
def objects(monkeypatch):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    for name, value in ("objects", {}), ("sent", 0), ("budget", np.inf):
        monkeypatch.setattr(Bucket, name, value)
    return Bucket.objects


def parquet_of(columns, group):
    pq.write_table(pa.table(columns), file := io.BytesIO(), group, compression=None)
    return file.getvalue()


@pytest.mark.parametrize("name", KINDS)
def test_every_reader_takes_a_url_a_glob_a_list_and_a_dataset_of_them(name, objects, stream):
    kind = KINDS[name]
    objects |= {"b/d/1.x": kind.encode([4, 5]), "b/d/0.x": kind.encode([1, 2, 3]), "b/d/n.y": b"?"}
    local = write("local.x", kind.encode([9]))
    for files, expected in [
        ("bucket://b/d/1.x", [4, 5]),
        ("bucket://b/**/?.x", [1, 2, 3, 4, 5]),
        (["bucket://b/d/1.x", local], [4, 5, 9]),
        (Dataset.list_files("bucket://b/d/*.x", **KEYS), [1, 2, 3, 4, 5]),
    ]:
        rows = kind.read(files, stream=stream, **KEYS)
        assert kind.numbers(pickle.loads(pickle.dumps(rows))) == kind.numbers(rows) == expected


@pytest.mark.parametrize("name", COMPRESSIBLE)
def test_compression_is_inferred(name, objects):
    content = KINDS[name].encode([1, 2])
    objects |= {"b/0": gzip.compress(content), "b/1.zst": pa.compress(content, "zstd", True)}
    assert KINDS[name].numbers(KINDS[name].read("bucket://b/*", **KEYS)) == [1, 2, 1, 2]


def test_the_other_readers_take_urls(objects):
    np.save(file := io.BytesIO(), np.eye(3))
    pictures = {name: encoded(noise(2, 2, 3, seed=len(name))) for name in ("b/x/1.png", "a/10.png")}
    objects |= {"b/e.npy": file.getvalue(), "b/r": KINDS["examples"].encode([1])}
    objects |= {f"b/i/{name}": each for name, each in pictures.items()} | {"b/i/.c/1.png": b""}
    assert_same(batcher.read_npy("bucket://b/e.npy", **KEYS).to_arrays(), np.eye(3))
    assert list(batcher.infer_features("bucket://b/r", **KEYS)) == ["n"]
    assert image.class_names("bucket://b/i/", **KEYS) == ["a", "b"]
    rows = batcher.read_image_folder("bucket://b/i", **KEYS)
    assert list(rows) == [(pictures["a/10.png"], 0), (pictures["b/x/1.png"], 1)]
    assert_same(rows.map_images(image.Decode(), column=0).peek()[0], noise(2, 2, 3, seed=8))


def test_fsspecs_own_file_systems_and_chains_work(tmp_path):
    write("a.txt", "1\n")
    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.writestr("in/b.txt", "2\n")
    assert list(read_lines([f"file://{tmp_path}/*.txt", "file://./a.t?t"])) == ["1", "1"]
    assert list(read_lines(f"zip://in/*.txt::file://{tmp_path}/z.zip")) == ["2"]


@pytest.mark.parametrize("how", [{}, {"stream": True}, {"lazy": True}], ids=str)
def test_a_folder_of_parquet_has_its_keys_and_takes_filters(how, objects):
    objects |= {f"b/t/year={year}/0": parquet_of({"n": [year, 1]}, 1) for year in (2020, 2021)}
    objects["b/t/_SUCCESS"] = b""
    rows = read_parquet("bucket://b/t/", filters=[("n", ">", 1)], **how, **KEYS).to_arrays()
    assert rows["n"].tolist() == rows["year"].tolist() == [2020, 2021]


@pytest.mark.parametrize("how", [{"stream": True}, {"lazy": True}], ids=str)
def test_parquet_fetches_only_the_columns_that_it_reads(how, objects):
    columns = {"text": [f"row {n}" for n in range(20_000)]}
    columns["unread"] = [b"%500d" % n for n in range(20_000)]
    objects["b/t"] = parquet_of(columns, 1000)
    assert list(read_parquet("bucket://b/t", "text", **how, **KEYS)) == columns["text"]
    assert Bucket.sent < 0.07 * len(objects["b/t"])


def test_lazy_parquet_and_a_stream_fetch_only_the_rows_that_they_read(objects, monkeypatch):
    monkeypatch.setattr(remote, "STREAMED_BYTES", 1 << 20)
    objects |= {"b/t": parquet_of({"n": np.arange(10**6)}, 10**4), "b/l": b"line\n" * (4 << 20)}
    assert read_parquet("bucket://b/t", "n", lazy=True, **KEYS).skip(777_777).peek() == 777_777
    assert Bucket.sent < 0.03 * len(objects["b/t"])
    assert read_lines("bucket://b/l", stream=True, **KEYS).peek() == "line"
    assert Bucket.sent < 0.2 * len(objects["b/l"])


def test_a_broken_connection_comes_after_the_rows_before_it_and_the_rest_can_be_resumed(objects):
    def build():
        return Batcher(read_parquet("bucket://b/t", "n", lazy=True, **KEYS), 500)

    objects["b/t"] = parquet_of({"n": np.arange(20_000)}, 1000)
    dataset = build()
    Bucket.budget = (
        pq.read_metadata(io.BytesIO(objects["b/t"])).row_group(7).column(0).data_page_offset
    )
    before, error = until_error(dataset, DataError)
    assert rows_of(before) == list(range(7000))
    assert isinstance(error, OSError)
    assert "bucket://b/t cannot be read (RuntimeError: reset by https://host/b/t)" in str(error)
    assert SECRET not in "".join(traceback.format_exception(error))
    Bucket.budget = np.inf
    assert rows_of(loaded(saved(dataset), build())) == list(range(7000, 20_000))


def test_a_broken_connection_is_not_skipped_as_damage(objects):
    objects["b/r"] = KINDS["records"].encode(range(100))
    rows = batcher.read_tfrecord("bucket://b/r", stream=True, on_error="skip", **KEYS)
    Bucket.budget = 100
    with refused("bucket://b/r", "connection"):
        list(rows)


def test_an_object_that_is_replaced_under_a_stream_is_not_spliced(objects, monkeypatch):
    monkeypatch.setattr(remote, "STREAMED_BYTES", 1 << 20)
    objects["b/l"] = (b"a" * 1023 + b"\n") * (8 << 10)
    seen = set()
    with refused("bucket://b/l", "changed"):
        for line in read_lines("bucket://b/l", stream=True, num_threads=0, **KEYS):
            if not seen:
                objects["b/l"] = objects["b/l"].replace(b"a", b"b")
            seen.add(line[0])
    assert seen == {"a"}


def test_an_object_that_is_missing_is_named(objects):
    objects["b/t"] = parquet_of({"n": [1]}, 1)
    rows = read_parquet("bucket://b/t", lazy=True, **KEYS)
    with refused("bucket://b/u", error=FileNotFoundError):
        read_parquet("bucket://b/u", **KEYS)
    objects.clear()
    with refused("bucket://b/t", "removed"):
        list(rows)


@pytest.mark.parametrize("queue", [list, Dataset.from_tensor_slices])
def test_credentials_are_in_a_pickle_alone_and_a_state_loads_under_new_ones(queue, objects):
    def build(password):
        urls = [f"bucket://me:{password}@b/{name}?sig={password}" for name in "01"]
        return read_lines(queue(urls), **KEYS)

    objects |= {"b/0": b"a\nb\n", "b/1": b"c\n"}
    state = saved_after(1, dataset := build(SECRET))
    assert SECRET not in json.dumps(state) + repr(dataset) + repr(dataset.cache())
    assert list(loaded(state, build("renewed"))) == ["b", "c"]
    objects["b/1"] = b"\xff\n"
    with pytest.raises(DataError, match="bucket://b/1: byte 0") as caught:
        list(build(SECRET))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_urls_that_only_their_queries_tell_apart_keep_their_order_in_a_state(objects):
    objects |= {"b/get?f=a": b"1\n", "b/get?f=b": b"2\n"}
    urls = [f"bucket://{name}" for name in objects]
    state = saved_after(1, read_lines(urls, **KEYS))
    with refused("another chain", error=ValueError):
        read_lines(urls[::-1], **KEYS).load_state_dict(state)


def test_a_password_with_a_slash_is_not_shown():
    with pytest.raises(FileNotFoundError, match=r"'bucket://b/0'$"):
        read_lines("bucket://me:SEC/RET@b/0", **KEYS)


def test_wrong_options_are_not_repeated_in_the_error():
    with pytest.raises(OSError, match=r"the token \.\.\. is wrong.*storage_options"):
        read_lines("bucket://b/0", storage_options={"login": {"token": "mistyped"}})
    with pytest.raises(TypeError, match=r"^storage_options must be a dict, got str$"):
        read_lines("bucket://b/0", storage_options=SECRET)


def test_fsspec_is_needed_only_for_a_url():
    script = f"""if True:
        import sys
        sys.modules["fsspec"] = None
        import batcher
        assert list(batcher.read_lines({write("a.txt", "a")!r})) == ["a"]
        try:
            batcher.read_lines("memory://a.txt")
        except ImportError as error:
            print(error)
    """
    assert "numpy-batcher[remote]" in run_python("-c", script)

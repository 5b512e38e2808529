"""Tables that DuckDB and Hugging Face's datasets make, and files that every library writes."""

import json
import pickle

import datasets
import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import torch

from batcher import Batcher, DataError, Dataset, Permutation, read_csv, read_jsonl, read_parquet

COUNT = 3000
FLAT = {
    "n": list(range(COUNT)),
    "x": [n / 8 - 0.0625 for n in range(COUNT)],
    "flag": [n % 3 == 0 for n in range(COUNT)],
    "text": [f'row {n}, "é"' + "\nmore" * (n % 50 == 7) for n in range(COUNT)],
    "label": [["cat", "big dog", "é/l"][n % 3] for n in range(COUNT)],
}
NESTED = FLAT | {
    "tokens": [list(range(n, n + n % 5)) for n in range(COUNT)],
    "meta": [{"page": n % 7, "tags": ["a"] * (n % 2)} for n in range(COUNT)],
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_lists(dataset):
    return {
        name: [row.tolist() if hasattr(row, "tolist") else row for row in column]
        for name, column in dataset.to_arrays().items()
    }


def by_duckdb(options):
    def write(table, path):
        duckdb.register("rows", table)
        duckdb.sql(f"copy (from rows) to '{path}' ({options})")

    return write


WRITERS = {
    "csv": {
        "pandas": lambda table, path: table.to_pandas().to_csv(path, index=False),
        "polars": lambda table, path: pl.from_arrow(table).write_csv(path),
        "pyarrow": pyarrow.csv.write_csv,
        "duckdb": by_duckdb("format csv"),
        "duckdb, zstd": by_duckdb("format csv, compression zstd, delimiter '||'"),
        "datasets": lambda table, path: datasets.Dataset(table).to_csv(path),
    },
    "jsonl": {
        "pandas": lambda table, path: table.to_pandas().to_json(path, orient="records", lines=True),
        "polars": lambda table, path: pl.from_arrow(table).write_ndjson(path),
        "duckdb": by_duckdb("format json"),
        "datasets": lambda table, path: datasets.Dataset(table).to_json(path),
    },
    "parquet": {
        "pandas": lambda table, path: table.to_pandas().to_parquet(path),
        "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
        "pyarrow": pq.write_table,
        "duckdb": by_duckdb("format parquet"),
        "datasets": lambda table, path: datasets.Dataset(table).to_parquet(path),
        "pandas, folders": lambda table, path: table.to_pandas().to_parquet(
            path, partition_cols=["label"]
        ),
        "polars, folders": lambda table, path: pl.from_arrow(table).write_parquet(
            path, partition_by="label"
        ),
        "duckdb, folders": by_duckdb("format parquet, partition_by (label)"),
    },
}
READERS = {"csv": read_csv, "jsonl": read_jsonl, "parquet": read_parquet}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("form", "writer"), [(f, w) for f in WRITERS for w in WRITERS[f]])
def test_a_file_reads_back_equal(form, writer, stream):
    columns = FLAT if form == "csv" else NESTED
    path, options = ("data.zst", {"delimiter": "||"}) if "zstd" in writer else ("data", {})
    WRITERS[form][writer](pa.table(columns), path)
    found = as_lists(READERS[form](path, stream=stream, **options))
    order = np.argsort(found["n"]) if "folders" in writer else range(COUNT)
    assert {name: [column[row] for row in order] for name, column in found.items()} == columns


def test_a_query_of_duckdb():
    duckdb.register("rows", pa.table(NESTED))
    assert as_lists(Dataset.from_table(duckdb.sql("from rows order by n"))) == NESTED
    query = duckdb.sql("select 'b'::enum('a', 'b') kind, [1, 2]::float[2] e, date '2020-01-02' d")
    row = Dataset.from_table(query, ("kind", ["e"], "d")).peek()
    assert (row[0], row[1].tolist(), row[2]) == ("b", [1, 2], np.datetime64("2020-01-02"))


# Hugging Face


@pytest.fixture
def saved():
    datasets.Dataset.from_dict(NESTED).save_to_disk("saved", num_shards=3)
    return datasets.load_from_disk("saved")


CHANGES = {
    "as it is": lambda rows: rows,
    "shuffle": lambda rows: rows.shuffle(seed=1),
    "select": lambda rows: rows.select([7, 7, 2999, 0]),
    "a range": lambda rows: rows.select(range(990, 1010)),
    "filter": lambda rows: rows.shuffle(seed=1).filter(lambda row: row["flag"]),
    "shard": lambda rows: rows.shard(3, 1, contiguous=False),
    "split": lambda rows: rows.train_test_split(0.1, seed=0)["test"],
    "map": lambda rows: rows.map(lambda row: {"twice": 2 * row["n"]}).remove_columns("x"),
    "concatenate": lambda rows: datasets.concatenate_datasets([rows.shuffle(seed=0), rows]),
    "format": lambda rows: rows.with_format(None, ["n", "text"]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_dataset_comes_in_its_present_order(saved, change):
    changed = CHANGES[change](saved)
    rows = Dataset.from_table(changed)
    assert as_lists(rows) == as_lists(pickle.loads(pickle.dumps(rows))) == changed[:]
    shuffled = np.array(changed[:]["n"])[Permutation(len(changed), 3)[:]]
    assert as_lists(rows.shuffle(seed=3))["n"] == shuffled.tolist()


def test_no_row_may_be_left(saved):
    assert len(Dataset.from_table(saved.filter(lambda row: False))) == 0


def test_a_dataset_on_disk_is_pickled_by_its_paths(saved):
    assert len(pickle.dumps(Dataset.from_table(saved))) < saved.data.nbytes / 20


def test_rows_that_were_filtered_out_have_no_say():
    table = {"y": [None, 1, 2, None], "e": [[1], [1, 2], [3, 4], []], "id": [2**60, 1, 2, 3]}
    kept = datasets.Dataset.from_dict(table).select([2, 1])
    y, e, both = Dataset.from_table(kept, ("y", ["e"], ["id", "e", "y"])).to_arrays()
    assert (y.dtype, y.tolist(), e.tolist()) == (np.int64, [2, 1], [[3, 4], [1, 2]])
    assert both.tolist() == [[2, 3, 4, 2], [1, 1, 2, 1]]


def test_an_error_names_a_row_by_its_present_position(saved):
    with pytest.raises(DataError, match="row 2, column 'tokens'"):
        Dataset.from_table(saved.select([11, 6, 3, 1]), ["tokens"])
    with pytest.raises(ValueError, match="row 1,"):
        Dataset.from_table(saved.select([11, 4]), "tokens").padded_batch(2, [2]).peek()


def test_a_state_does_not_load_under_another_order(saved):
    state = Dataset.from_table(saved.shuffle(seed=1)).state_dict()
    Dataset.from_table(saved.shuffle(seed=1)).load_state_dict(json.loads(json.dumps(state)))
    with pytest.raises(ValueError, match="order"):
        Dataset.from_table(saved.shuffle(seed=2)).load_state_dict(state)


def test_ranks_resume_on_padded_tensors(saved):
    def loader(**ranks):
        rows = Dataset.from_table(saved.shuffle(seed=1), ("n", "tokens")).shuffle(seed=0)
        return rows.padded_batch(100).distribute(**ranks).as_torch()

    first = loader(rank=0, world_size=1)
    loop = iter(first)
    seen = [next(loop) for _ in range(7)]
    for rank in range(2):
        resumed = loader(rank=rank, world_size=2)
        resumed.load_state_dict(first.state_dict())
        seen += resumed
    assert sorted(torch.cat([numbers for numbers, _ in seen]).tolist()) == NESTED["n"]
    for numbers, tokens in seen:
        assert [row[: n % 5].tolist() for n, row in zip(numbers, tokens, strict=True)] == [
            NESTED["tokens"][n] for n in numbers
        ]


def test_images_and_class_labels_come_as_they_are_stored():
    features = datasets.Features(
        image=datasets.Image(decode=False), label=datasets.ClassLabel(names=["a", "b"])
    )
    table = pa.table(
        {"image": [{"bytes": b"PNG", "path": None}], "label": [1]}, features.arrow_schema
    )
    assert Dataset.from_table(datasets.Dataset(table), ("image.bytes", "label")).peek() == (
        b"PNG",
        1,
    )


def test_every_refusal_has_a_remedy_that_works(saved):
    for given in saved, {"rows": saved}:
        for make in Dataset.from_tensor_slices, lambda data: Batcher(data, 2):
            with pytest.raises(TypeError, match=r"Dataset\.from_table"):
                make(given)
    splits = datasets.DatasetDict(train=saved)
    with pytest.raises(TypeError, match=r"\['train'\]"):
        Dataset.from_table(splits)
    assert len(Dataset.from_table(splits["train"])) == COUNT
    table = saved.to_iterable_dataset()
    with pytest.raises(TypeError, match=r"from_generator\(lambda: table\)"):
        Dataset.from_table(table)
    assert Dataset.from_generator(lambda: table).peek()["text"] == NESTED["text"][0]


def test_a_transform_is_not_dropped_silently(saved):
    def negate(batch):
        return {"n": [-n for n in batch["n"]]}

    with pytest.warns(UserWarning, match="transform.*map"):
        Dataset.from_table(saved.with_transform(negate))
    mapped = saved.with_transform(negate).with_format(None).map(negate, batched=True)
    assert Dataset.from_table(mapped, "n").to_arrays()[5] == -5

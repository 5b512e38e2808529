"""JSON Lines in the forms in which they are saved, against Python's own `json`."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from reading import assert_rows, objects, refused, write

from batcher import Dataset, Ragged, read_csv, read_jsonl

NAN = float("nan")
ROWS = [
    {"id": 1, "text": 'é "q"\n\u2028😀', "score": 0.5, "tokens": [1, 2], "day": "2020-01-02"},
    {"id": 2, "text": "", "score": 2, "tokens": [], "day": "2020-01-03T04:05:06"},
]
CLEAN = {
    "id": [1, 2],
    "text": objects(ROWS[0]["text"], ""),
    "score": [0.5, 2],
    "tokens": Ragged(np.array([1, 2]), [0, 2, 2]),
    "day": objects("2020-01-02", "2020-01-03T04:05:06"),
}
MANY = 30_000  # With PADDING in each, these rows fill several blocks.
PADDING = {"padding": "x" * 100}


def saved(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows)


def after_many(usual, late):
    return saved([usual | PADDING]) * MANY + saved([late | PADDING])


@pytest.fixture
def read(stream):
    return lambda text, *args: read_jsonl(write("rows.jsonl", text), *args, stream=stream)


FORMS = {
    "plain": saved,
    "unescaped": lambda rows: saved(rows, ensure_ascii=False),
    "compact": lambda rows: saved(rows, separators=(",", ":")),
    "Windows": lambda rows: saved(rows, "\r\n"),
    "Macintosh": lambda rows: saved(rows, "\r"),
    "BOM": lambda rows: "\ufeff" + saved(rows),
    "no last newline": lambda rows: saved(rows).rstrip(),
    "blank lines": lambda rows: "\n \n" + saved(rows, "\n\n"),
    "indented lines": lambda rows: "  " + saved(rows, " \n\t"),
    "as jq prints them": lambda rows: saved(rows, indent=2),
    "a line for each value": lambda rows: saved(rows, indent=0),
    "keys in another order": lambda rows: saved(rows[:1]) + saved(rows[1:], sort_keys=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(read, form):
    assert_rows(read(FORMS[form](ROWS)), CLEAN)


@pytest.mark.parametrize("form", FORMS)
def test_a_long_file_is_cut_between_rows(read, form):
    rows = [
        {"id": n, "meta": {"day": "2020-01-02"}, "x": [{"y": "y" * 200}] * 2} for n in range(6000)
    ]
    expected = range(6000), objects(*["2020-01-02"] * 6000)
    assert_rows(read(FORMS[form](rows), ("id", "meta.day")), expected)


def test_nulls_and_missing_keys(read):
    rows = [{"n": 1, "b": True, "t": "a", "l": [1]}, {"n": None, "l": None}, {"late": 2.5}]
    expected = {
        "n": [1, NAN, NAN],
        "b": [1, NAN, NAN],
        "t": objects("a", "", ""),
        "l": Ragged(np.array([1]), [0, 1, 1, 1]),
        "late": [NAN, NAN, 2.5],
    }
    assert_rows(read(saved(rows)), expected)


def test_the_nan_and_infinity_that_python_writes(read):
    rows = [{"x": NAN, "n": 1}, {"x": -np.inf, "n": 2}, {"x": 1e300, "n": 3}]
    assert_rows(read(saved(rows)), {"x": [NAN, -np.inf, 1e300], "n": [1, 2, 3]})


def test_fields_vectors_and_nested_objects(read):
    rows = [{"e": [n, n + 0.5], "m": {"age": n, "tags": ["a"] * n}} for n in range(3)]
    assert_rows(read(saved(rows), ["e", "m.age"]), [[n, n + 0.5, n] for n in range(3)])
    assert [list(tags) for tags in read(saved(rows), "m.tags")] == [[], ["a"], ["a", "a"]]
    assert list(read(saved(rows), "m")) == [row["m"] for row in rows]


@pytest.mark.parametrize(
    ("usual", "late", "last"),
    [
        ({"x": 1}, {"x": 2.5}, 2.5),
        ({"x": 1}, {}, NAN),
        ({"x": None}, {"x": "text"}, "text"),
        ({}, {"x": "text"}, "text"),
        ({"x": []}, {"x": ["a"]}, ["a"]),
    ],
    ids=["a float", "a gap", "the first value", "a new key", "the first item"],
)
def test_what_the_start_of_a_stream_does_not_show_needs_a_load(usual, late, last):
    path = write("rows.jsonl", after_many(usual, late))
    with refused("rows.jsonl", f"line {MANY + 1}", "'x'", "stream=False"):
        read_jsonl(path, stream=True).to_arrays()
    np.testing.assert_equal(np.asarray(read_jsonl([path]).to_arrays()["x"][-1]), np.array(last))
    assert len(read_jsonl(path, "padding", stream=True).to_arrays()) == MANY + 1


def test_a_stream_takes_later_values_that_fit_its_types(read):
    text = after_many({"x": 0.5, "t": "a", "l": [1]}, {"x": 2, "l": []})
    (last,) = read(text).skip(MANY)
    assert (last["x"], last["t"], last["l"].dtype) == (2, "", np.int64)


def test_objects_have_the_same_keys_wherever_the_file_is_cut():
    rows = read_jsonl(write("a", after_many({"m": {"a": 1}}, {"m": {"b": "x"}})), "m").to_arrays()
    assert (rows[0], rows[-1]) == ({"a": 1, "b": None}, {"a": None, "b": "x"})


@pytest.mark.parametrize("before", [2, MANY])
@pytest.mark.parametrize(
    "line",
    ['{"n": 1', "{'n': 1}", '{"n": 1},', "[1]", "null", "7", "# note", '{"n": ' + "[" * 5000],
    ids=lambda line: line[:12],
)
def test_a_bad_line_is_named_and_can_be_removed(read, line, before):
    good = "\n" + saved([{"n": 1} | PADDING]) * before
    with refused("rows.jsonl", f"line {before + 2}", "remove"):
        read(f'{good}{line}\n{{"n": 2}}\n').to_arrays()
    assert len(read(f'{good}{{"n": 2}}\n', "n").to_arrays()) == before + 1


@pytest.mark.parametrize("before", [2, MANY])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (1, "one"),
        (1.5, True),
        ("a", ["a"]),
        ([1], ["a"]),
        ([1.5], [1.5, True]),
        (1, 2**64),
        (0.5, 2**53 + 1),
        ("a", "\ud800"),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("key", ["x", "m.x"])
def test_a_value_that_does_not_fit_its_column_is_named(read, usual, odd, before, key):
    def row(value):
        return {"n": 1} | ({"x": value} if key == "x" else {"m": {"x": value, "n": 1}}) | PADDING

    text = saved([row(usual)]) * before + saved([row(odd)])
    with refused("rows.jsonl", f"line {before + 1}", repr(key), "`columns`"):
        read(text, key).to_arrays()
    assert_rows(read(text, key.replace("x", "n")), [1] * (before + 1))


def test_the_rows_before_a_bad_one_come_first():
    for late in "{bad\n", saved([{"x": 0.5}]):
        seen = []
        with refused(f"line {MANY + 1}"):
            seen.extend(
                read_jsonl(write("a", saved([{"x": 1} | PADDING]) * MANY + late), "x", stream=True)
            )
        assert seen == [1] * MANY


def test_keys_that_are_data_are_refused_unless_they_are_left_out(read):
    rows = [{"n": n, "counts": {f"word {n}": 1}} for n in range(20_000)]
    with refused("rows.jsonl", "'counts'", "as text", "`columns`"):
        read(saved(rows))
    assert_rows(read(saved(rows), "n"), range(20_000))
    as_text = [row | {"counts": json.dumps(row["counts"])} for row in rows]
    assert list(read(saved(as_text))) == as_text


def test_a_stream_says_that_an_unknown_column_may_come_later():
    path = write("rows.jsonl", after_many({}, {"late": "x"}))
    with refused("'late'", "stream=False", error=ValueError):
        read_jsonl(path, "late", stream=True)
    assert read_jsonl([path], "late").to_arrays()[-1] == "x"


def test_a_field_of_what_is_no_object(read):
    with refused("rows.jsonl", f"line {MANY + 1}", "'m.x'"):
        read(after_many({"m": {"x": "a"}}, {"m": "b"}), "m.x").to_arrays()


def test_an_unknown_column_lists_the_nearest(read):
    with refused("rows.jsonl", "'tokns'", "'tokens'", error=ValueError):
        read(saved(ROWS), "tokns")


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_array_is_sent_to_pandas(read, indent):
    with refused("rows.jsonl", "pandas.read_json", "from_table"):
        read(json.dumps(ROWS, indent=indent))
    assert_rows(Dataset.from_table(pd.read_json("rows.jsonl"), "id"), [1, 2])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused(read, encoding):
    with refused("rows.jsonl", "UTF-8"):
        read('{"a": "é"}\n'.encode(encoding))


@pytest.mark.parametrize("text", ["", "\n\n", "{}\n"])
def test_a_file_with_no_columns_is_refused(read, text):
    with refused("rows.jsonl", "no columns"):
        read(text)


@pytest.mark.parametrize("form", ["plain", "BOM", "blank lines", "as jq prints them"])
def test_read_csv_sends_json_here(form):
    with refused("rows.jsonl", "read_jsonl"):
        read_csv(write("rows.jsonl", FORMS[form](ROWS)))


@pytest.mark.parametrize("seed", range(10))
def test_random_rows_in_several_files(seed, stream):
    choose = random.Random(seed).choice
    rows = [
        {"n": n, "x": choose([0.1, -3, 1e-320]), "t": choose(["", "\0", "é" * 99, "2020-01-01"])}
        | choose([{}, {"l": [choose(["a", "1999-12-31"]) for _ in range(n % 3)]}])
        for n in range(200)
    ]
    cuts = [0, *sorted(choose(range(200)) for _ in range(4)), 200]
    files = [write(f"{n}.jsonl", saved(rows[cuts[n] : cuts[n + 1]])) for n in range(5)]
    found = [row | {"l": list(row["l"])} for row in read_jsonl(files, stream=stream)]
    assert found == [{"l": []} | row for row in rows]

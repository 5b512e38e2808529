"""Tables that one wrong guess would misread without a sign."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from batcher import DataError, read_csv, read_parquet


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    ("text", "argument"),
    [
        ("country,2019,2020\nFR,1.5,2.5\nDE,3.5,4.5\n", "header"),
        ("1,2,3\n0.5,1.5,2.5\n3.5,4.5,5.5\n", "header"),
        ("x,NA\ny,1\nz,2\n", "header"),
        ("1,500;2,500\n2,500;3,500\n", "decimal"),
        ("v\n1,5\n2,5\n3,25\n", "decimal"),
    ],
)
def test_the_error_names_the_argument(table, text, argument):
    with pytest.raises(DataError, match=argument):
        read_csv(table(text))


def test_words_between_tabs_stay_together(table):
    rows = list(read_csv(table("first name\tlast score\nAnn 1\tParis 2\nBob 2\tRome 3\n")))
    assert rows[0] == {"first name": "Ann 1", "last score": "Paris 2"}


@pytest.mark.parametrize("stream", [False, True])
def test_a_late_large_integer_beside_gaps_is_not_rounded(table, stream):
    path = table("a,b\n,1\n" + "1,2\n" * 10_300 + f"{2**53 + 1},2\n")
    with pytest.raises(DataError, match="too large"):
        read_csv(path, stream=stream).to_arrays()


def test_a_late_bad_line_is_reported_even_after_a_change_of_type(table):
    path = table("a,b\n" + "1,2\n" * 1500 + "1.5,2\n" + "1,2\n" * 300_000 + "1\n1,2\n")
    with pytest.raises(DataError, match="line 301503"):
        read_csv(path)


@pytest.mark.parametrize("stream", [False, True])
def test_a_parquet_shard_of_nulls_takes_the_type_of_the_others(tmp_path, stream):
    pq.write_table(pa.table({"a": [None], "b": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": ["x"], "b": [3]}), tmp_path / "1.parquet")
    columns = read_parquet(tmp_path / "*.parquet", stream=stream).to_arrays()
    assert columns["a"].tolist() == ["", "x"]
    np.testing.assert_equal(columns["b"], [np.nan, 3])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("defaults", [None, np.int64])
def test_hexadecimal_is_not_wrapped_into_an_integer(table, defaults, stream):
    path = table("a,b\n" + "1,2\n" * 10_300 + "5,0xFFFFFFFFFFFFFFFF\n")
    with pytest.raises(DataError, match="line 10302"):
        read_csv(path, record_defaults=defaults, stream=stream).to_arrays()

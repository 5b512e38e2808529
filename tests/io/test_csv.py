"""The rules by which `read_csv` finds a table's structure and types."""

import csv
import io

import numpy as np
import pytest
from reading import SEVERAL_BLOCKS, assert_rows, objects, refused, write

from batcher import DataError, Dataset, read_csv

PEOPLE = "name,age,fare,survived\nAda,36,7.25,1\nBo,4,80.5,0\nCy,58,13.0,1\n"
NAMES, AGES, FARES, SURVIVED = objects("Ada", "Bo", "Cy"), [36, 4, 58], [7.25, 80.5, 13], [1, 0, 1]
NAN = float("nan")


def column_of(cells):
    """A table whose column `value` has `cells`, beside one that makes no row blank."""
    return "row,value\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


def test_rows_are_dicts_by_name(read):
    assert_rows(read(PEOPLE), {"name": NAMES, "age": AGES, "fare": FARES, "survived": SURVIVED})
    assert read(PEOPLE).peek() == {"name": "Ada", "age": 36, "fare": 7.25, "survived": 1}


def test_rows_are_dicts_by_position_without_a_header(read):
    assert_rows(read(PEOPLE.partition("\n")[2]), {0: NAMES, 1: AGES, 2: FARES, 3: SURVIVED})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("age", AGES),
        (2, FARES),
        (["age"], np.c_[AGES]),
        (["survived", 1], np.c_[SURVIVED, AGES]),
        ((["age", "fare"], "survived"), (np.c_[AGES, FARES], SURVIVED)),
        ({"x": ("age", {"n": 0}), "y": "age"}, {"x": (AGES, {"n": NAMES}), "y": AGES}),
    ],
    ids=str,
)
def test_columns_gives_the_structure(read, columns, expected):
    assert_rows(read(PEOPLE, columns), expected)


def test_an_unknown_name_lists_the_nearest(read):
    with refused("survivd", "survived", error=ValueError):
        read(PEOPLE, "survivd").peek()


def test_an_unknown_position_is_refused(read):
    with refused(7, error=ValueError):
        read(PEOPLE, 7).peek()


def test_text_is_not_stacked_with_numbers(read):
    with refused("name", error=(TypeError, ValueError)):
        read(PEOPLE, ["name", "age"]).peek()


@pytest.mark.parametrize("gap", [",", ";", "|", "\t", " ", "   ", " \t "])
def test_the_delimiter_is_found_or_given(read, gap):
    text = PEOPLE.replace(",", gap)
    for delimiter in None, gap if len(gap) == 1 else " ":
        assert_rows(read(text, ("name", "fare"), delimiter=delimiter), (NAMES, FARES))


def test_another_delimiter_can_be_given(read):
    assert_rows(read(PEOPLE.replace(",", ":"), "age", delimiter=":"), AGES)


def test_the_delimiter_that_gives_most_numbers_wins(read):
    text = "last,first,title;x;y\nKing,Ada,Dr;1;2\nWu,Bo,Mr;3;4\n"
    names = objects("King,Ada,Dr", "Wu,Bo,Mr")
    assert_rows(read(text), {"last,first,title": names, "x": [1, 3], "y": [2, 4]})


def test_a_table_may_have_one_column(read):
    assert_rows(read("value\n1\n2\n3\n"), {"value": [1, 2, 3]})


def test_a_delimiter_that_does_not_fit_is_not_one_column_of_text(read):
    with refused("table.csv", "skip_rows", "delimiter"):
        read("Passengers\n" + PEOPLE.partition("\n")[2]).to_arrays()


def test_quoting_is_that_of_rfc_4180(read):
    cells = ["a,b", 'say "hi"', "two\nlines", "two\r\nlines", "a\n\nb", " padded ", "back\\", '"']
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([("n", "text"), *enumerate(cells)])
    assert_rows(read(text.getvalue()), {"n": range(len(cells)), "text": objects(*cells)})


def test_spaces_are_kept_unless_the_first_lines_have_them(read):
    cells = ["a"] * 20_000 + [" b "]
    assert_rows(read(column_of(cells), "value"), objects(*cells))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\nx,1\ny,2\n", {}, {"a": objects("x", "y"), "b": [1, 2]}),
        ("x,1\ny,2\n", {}, {0: objects("x", "y"), 1: [1, 2]}),
        ("1,2\n", {}, {0: [1], 1: [2]}),
        ("a,b\nx,u\ny,v\n", {}, {"a": objects("x", "y"), "b": objects("u", "v")}),
        ("x,u\ny,u\nx,v\n", {}, {0: objects("x", "y", "x"), 1: objects("u", "u", "v")}),
        ("2019,2020\n1,2\n", {"header": True}, {"2019": [1], "2020": [2]}),
        ("a,b\nx,u\n", {"header": False}, {0: objects("a", "x"), 1: objects("b", "u")}),
        ("2,3,cat\n1.5,2,0\n2.5,3,1\n", {"skip_rows": 1}, {0: [1.5, 2.5], 1: [2, 3], 2: [0, 1]}),
        ("1,?\n2,3\n4,5\n", {"na_values": ["?"]}, {0: [1, 2, 4], 1: [NAN, 3, 5]}),
    ],
    ids=repr,
)
def test_the_header_is_inferred_or_given(read, text, options, expected):
    assert_rows(read(text, **options), expected)


def test_a_first_row_of_numbers_and_names_is_ambiguous(read):
    with refused("table.csv", "header", "skip_rows", "na_values", error=ValueError):
        read("2,3,cat\n1.5,2,0\n2.5,3,1\n").to_arrays()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", str(2**63 - 1), str(-(2**63))], [1, -2, 2**63 - 1, -(2**63)]),
        (["1", "2.5", ".5", "-1e3", "0.1", "inf"], [1, 2.5, 0.5, -1000, 0.1, np.inf]),
        (["true", "False", "TRUE"], [True, False, True]),
        (["0", "1", "1"], [0, 1, 1]),
        (["1", "", "NA", "N/A", "NaN", "null"], [1] + [NAN] * 5),
        (["a", "", "NA", "null", "b"], objects("a", "", "NA", "null", "b")),
        (["a1", "b", "c", "d", "7"], objects("a1", "b", "c", "d", "7")),
    ],
    ids=str,
)
def test_types_are_inferred(read, cells, expected):
    assert_rows(read(column_of(cells), "value"), expected)


def test_na_values_adds_to_what_is_missing_in_numbers_and_text(read):
    text = "n,text\n1,a\n?,?\nNA,NA\n-999,b\n"
    expected = {"n": [1, NAN, NAN, NAN], "text": objects("a", "", "NA", "b")}
    assert_rows(read(text, na_values=["?", "-999"]), expected)


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        (["2020-04-03", "1969-12-31"], None, ["2020-04-03", "1969-12-31"]),
        (["2020-04-03", ""], None, ["2020-04-03", "NaT"]),
        (["2020-04-03T01:02:03", "2020-04-03 04:05:06"], None, None),
        (["2020-04-03T01:02:03.25", "2020-04-03T01:02:04"], None, None),
        (["03/04/2020", "05/06/2021"], "%d/%m/%Y", ["2020-04-03", "2021-06-05"]),
        (["03/04/2020", "05/06/2021"], "%m/%d/%Y", ["2020-03-04", "2021-05-06"]),
    ],
    ids=str,
)
def test_dates(read, cells, date_format, expected):
    dates = read(column_of(cells), "value", date_format=date_format).to_arrays()
    assert dates.dtype.kind == "M"
    np.testing.assert_array_equal(dates, np.array(expected or cells, "datetime64[ms]"))


@pytest.mark.parametrize("cell", ["03/04/2020", "3/4/20", "31.12.2020", "03-Apr-20", "03-04-2020"])
def test_dates_in_another_spelling_name_date_format(read, cell):
    with refused("table.csv", "value", "date_format"):
        read(column_of([cell] * 3)).to_arrays()


@pytest.mark.parametrize(
    "strays",
    [["?"], ["#DIV/0!"] * 100, ["?", "-", "n.a."] * 20, ["w", "x", "y", "z"]],
    ids=["one", "half", "three distinct", "under 5%"],
)
def test_numbers_never_turn_into_text_silently(read, strays):
    text = column_of([*range(100), *strays])
    with refused("table.csv", "value", strays[0], "na_values"):
        read(text).to_arrays()
    assert_rows(read(text, "row"), range(100 + len(strays)))  # only selected columns are judged
    assert_rows(read(text, "value", na_values=strays), [*range(100)] + [NAN] * len(strays))


@pytest.mark.parametrize("others", [["?"] * 101, list("uvwxyz")], ids=["most", "many distinct"])
def test_text_may_hold_some_numbers(read, others):
    cells = [*map(str, range(100)), *others]
    assert_rows(read(column_of(cells), "value"), objects(*cells))


def test_a_space_as_the_decimal_mark_of_a_single_column(read):
    assert_rows(read("value\n1 5\n2 25\n", decimal=" "), {"value": [1.5, 2.25]})


def test_commas_that_may_be_thousands_name_decimal(read):
    text = "n;value\n1;1,500\n2;-2,250\n3;4\n"
    with refused("table.csv", "1,500", "decimal"):
        read(text).to_arrays()
    assert_rows(read(text, decimal=","), {"n": [1, 2, 3], "value": [1.5, -2.25, 4]})


@pytest.mark.parametrize("late", ["0.5", ""])
def test_a_stream_infers_from_its_first_10_000_rows(late):
    number = float(late or "nan")
    early = write("early.csv", column_of([*range(9_999), late]))
    assert_rows(read_csv(early, "value", stream=True), [*range(9_999), number])

    path = write("late.csv", column_of([*range(100_000), late]))
    assert_rows(read_csv(path, "value"), [*range(100_000), number])
    with refused("late.csv", "value", 100_002, "record_defaults"):
        read_csv(path, stream=True).to_arrays()
    settled = read_csv(path, "value", record_defaults={"value": np.float64(-1)}, stream=True)
    assert_rows(settled, [*range(100_000), float(late or -1)])


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        (1, np.int32([7, 1])),
        ([1], np.int32([7, 1])),
        (0.0, np.float32([7, 0])),
        ([0.5], np.float32([7, 0.5])),
        ("", objects("007", "")),
        ("none", objects("007", "none")),
        (np.uint8(3), np.uint8([7, 3])),
        (np.float64(0.1), np.float64([7, 0.1])),
    ],
    ids=repr,
)
def test_record_defaults_sets_type_and_fill(read, default, expected):
    text = column_of(["007", ""])
    assert_rows(read(text, record_defaults={"value": default}), {"row": [0, 1], "value": expected})
    assert_rows(read(text, "value", record_defaults=[0, default]), expected)


def test_one_default_serves_all_columns(read):
    expected = {"a": np.float32([1, -1]), "b": np.float32([-1, 2])}
    assert_rows(read("a,b\n1,\n,2\n", record_defaults=-1.0), expected)


@pytest.mark.parametrize(
    ("default", "dtype"), [([], "float32"), (np.int16, "int16"), (np.dtype("f8"), "float64")]
)
def test_a_dtype_makes_a_column_required(read, default, dtype):
    options = {"columns": "value", "record_defaults": {"value": default}}
    assert_rows(read(column_of([5, 6]), **options), np.array([5, 6], dtype))
    with refused("table.csv", "value", 4):
        read(column_of([5, 6, ""]), **options).to_arrays()


@pytest.mark.parametrize(
    ("cell", "default"),
    [("1.5", 0), ("cat", 0.0), ("300", np.uint8(0)), ("-1e50", 0.0), ("70000", np.float16(0))],
)
def test_a_cell_that_does_not_fit_its_default_is_refused(read, cell, default):
    with refused("table.csv", "value", cell, 4):
        read(column_of([5, 6, cell]), record_defaults={"value": default}).to_arrays()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_infinity_fits_any_float(read, dtype):
    table = read(column_of([5, "inf", "", "-Infinity"]), "value", record_defaults=dtype(1))
    assert_rows(table, dtype([5, np.inf, 1, -np.inf]))


@pytest.mark.parametrize(
    ("defaults", "fact"), [([0] * 3, "record_defaults"), ({"valeu": 0}, "value")]
)
def test_defaults_must_match_the_columns(read, defaults, fact):
    with refused(fact, error=ValueError):
        read(column_of([5, 6]), record_defaults=defaults).to_arrays()


@pytest.mark.parametrize("row", ["1", "1,2,3"])
@pytest.mark.parametrize("before", [30, 20_000])
def test_a_row_with_too_few_or_too_many_cells_is_refused(read, row, before):
    with refused("table.csv", before + 2):
        read(column_of(range(before)) + row + "\n8,9\n").to_arrays()


def test_a_quote_that_never_closes_swallows_no_rows(read):
    with refused("table.csv"):
        read(column_of([*"abcdef", '"g', "h", "i"])).to_arrays()


def test_two_columns_of_one_name_are_not_merged(read):
    with refused("age", error=ValueError):
        read("age,age\n1,2\n").to_arrays()


def test_files_agree_on_a_type(stream):
    files = [write("a.csv", "x,y\n1.5,2\n"), write("b.csv", "x,y\n3,4\n")]
    assert_rows(read_csv(files, stream=stream), {"x": [1.5, 3], "y": [2, 4]})
    assert_rows(read_csv(files[::-1]), {"x": [3, 1.5], "y": [4, 2]})


@pytest.mark.parametrize("other", ["x,z\n3,4\n", "x,y,z\n3,4,5\n", "3,4\n5,6\n"])
def test_files_whose_columns_differ_are_refused(stream, other):
    with refused("b.csv"):
        read_csv([write("a.csv", "x,y\n1,2\n"), write("b.csv", other)], stream=stream).to_arrays()


def test_skip_rows_and_the_header_apply_to_each_file(stream):
    files = [write(f"{n}.csv", f"Part {n}\nx,y\n{n},0\n") for n in range(3)]
    files.insert(1, write("no rows.csv", "Nothing\nx,y\n"))
    assert_rows(read_csv(files, "x", skip_rows=1, stream=stream), [0, 1, 2])


def test_quoted_newlines_straddle_blocks(read):
    cells = [f'é{row}\n1,"2"\n' * (row % 199) + "." for row in range(SEVERAL_BLOCKS // 1300)]
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in cells]
    assert_rows(read(column_of(quoted)), {"row": range(len(cells)), "value": objects(*cells)})


def test_a_row_may_be_longer_than_a_block(read):
    cells = ["a", "b" * SEVERAL_BLOCKS, "c"]
    assert read(column_of(cells), "value").to_arrays().tolist() == cells


@pytest.mark.parametrize("marker", [-999, -999.0, "-999", np.int16(-999)], ids=repr)
@pytest.mark.parametrize("cell", ["-999", " -999", "-999 ", "-999.00", "-9.99e+02"])
@pytest.mark.parametrize("usual", [1, 2.5])
@pytest.mark.parametrize("before", [2, 300])
def test_a_number_in_na_values_is_missing_however_it_is_written(read, marker, cell, usual, before):
    text = column_of([usual] * before + [cell, usual])
    assert_rows(read(text, "value", na_values=marker), [usual] * before + [NAN, usual])


@pytest.mark.parametrize("marker", [-9.9, "-9.9", "-9,9"], ids=repr)
def test_a_number_in_na_values_follows_the_decimal_mark(read, marker):
    rows = read("a;b\n1;-9,90\n2;1,5\n3;-9,9\n", "b", decimal=",", na_values=marker)
    assert_rows(rows, [NAN, 1.5, NAN])


def test_a_large_number_in_na_values_takes_no_neighbour_with_it(read):
    options = {"na_values": 1e18, "record_defaults": np.int64(0)}
    assert_rows(read(column_of([10**18, 10**18 + 1]), "value", **options), [0, 10**18 + 1])
    assert_rows(read(column_of([0.5, "1e20"]), "value", na_values=10**20), [0.5, NAN])


def test_a_long_integer_in_na_values_is_told_from_its_neighbour(read):
    options = {"na_values": 2**63 - 1, "record_defaults": np.int64(0)}
    assert_rows(read(column_of([2**63 - 1, 2**63 - 2]), "value", **options), [0, 2**63 - 2])


@pytest.mark.parametrize("fill", [7.0, np.float64(7), np.float16(7)], ids=repr)
@pytest.mark.parametrize(
    ("cell", "value"),
    [(" NaN", 7), (" NA", 7), (" ", 7), (" -99.9", 7), ("-99.90", 7), (" inf", np.inf), ("+2 ", 2)],
)
@pytest.mark.parametrize("neighbour", ["1", " null"])
def test_a_cell_is_read_the_same_whatever_its_neighbours(read, fill, cell, value, neighbour):
    rows = read(column_of([1] * 300 + [cell, neighbour]), 1, record_defaults=fill, na_values=-99.9)
    assert rows.to_arrays()[300] == value


def test_a_large_integer_after_a_long_run_of_gaps_is_not_rounded(read):
    gaps = [""] * 10_001
    with refused("table.csv", 10_003, "too large"):
        read(column_of([*gaps, 2**53 + 1]), "value", header=True).to_arrays()
    rows = read(column_of([*gaps, "1e20", "inf"]), "value", header=True)
    assert_rows(rows, [NAN] * len(gaps) + [1e20, np.inf])


def test_a_default_too_large_for_float32_is_refused(read):
    with refused("np.float64", error=ValueError):
        read(PEOPLE, "age", record_defaults=1e39)


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("9999-12-31,2020-01-01T00:00:00.123456789", "9999-12-31"),
        ("1600-01-01,2020-01-01T00:00:00.123456789", "1600-01-01"),
        (f"{2**53 + 1},0.5", 2**53 + 1),
        (f"{-(2**63)},0.5", str(-(2**63))),
    ],
)
def test_a_value_that_a_vector_would_change_is_refused(read, row, value):
    with refused("table.csv", "'a'", value):
        read(f"a,b\n{row}\n", ["a", "b"]).to_arrays()


def test_dates_of_two_units_make_a_vector_of_the_finer(read):
    cells = [["1700-01-01", "2020-01-01T00:00:00.123456789"], ["", "2020-01-02"]]
    text = "a,b\n" + "".join(",".join(row) + "\n" for row in cells)
    assert_rows(read(text, ["a", "b"]), np.array(cells, "datetime64[ns]"))


@pytest.mark.parametrize(("cell", "form"), [("9999-12-31", None), ("31/12/9999", "%d/%m/%Y")])
def test_a_date_too_late_for_its_declared_unit_is_refused(read, cell, form):
    options = {"record_defaults": {"value": np.dtype("M8[ns]")}, "date_format": form}
    with refused("table.csv", cell, "datetime64[ns]"):
        read(column_of([cell]), "value", **options).to_arrays()


def test_filtered_paths_give_the_types_that_a_list_gives():
    paths = [write("a.csv", "x\n1\n2\n"), write("b.csv", "x\n3.5\n")]
    assert_rows(read_csv(Dataset.from_tensor_slices(paths).filter(bool), "x"), [1, 2, 3.5])


@pytest.mark.parametrize("year", ["0001", "1677", "2263", "9999"])
@pytest.mark.parametrize("zone", ["", "+02:00"])
@pytest.mark.parametrize("defaults", [None, {"t": np.dtype("datetime64[ns]")}])
def test_a_time_that_nanoseconds_cannot_hold_is_refused(year, zone, defaults, stream):
    text = f"t,n\n2020-01-01T00:00:00.123456789{zone},1\n{year}-01-01T00:00:00{zone},2\n"
    with pytest.raises(DataError, match=f"line 3.*{year}-01-01"):
        list(read_csv(write("t.csv", text), record_defaults=defaults, stream=stream))

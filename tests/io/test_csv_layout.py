"""Where a CSV's rows start and end. No row is gained or lost without a word."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest
from reading import SEVERAL_BLOCKS, assert_rows, objects, refused, write

from batcher import read_csv

NAN = float("nan")


def lists(dataset):
    return {name: column.tolist() for name, column in dataset.to_arrays().items()}


# Headers

FRAMES = {
    "floats": pd.DataFrame(np.random.default_rng(0).random((100, 3))),
    "two floats": pd.DataFrame(np.random.default_rng(0).random((100, 2))),
    "integers and floats": pd.DataFrame([[n % 7, n / 4, n % 2] for n in range(100)]),
    "integers and words": pd.DataFrame([[n % 7, f"word {n}"] for n in range(100)]),
    "words": pd.DataFrame([f"word{n}" for n in range(100)]),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("index", [True, False])
def test_the_numbered_header_that_pandas_writes_is_not_a_row(read, frame, index):
    found = lists(read(FRAMES[frame].to_csv(index=index)))
    assert found.pop(0, None) == (list(range(100)) if index else None)
    assert found == {str(name): column.tolist() for name, column in FRAMES[frame].items()}


def test_numbers_above_integers_may_be_either(read):
    frame = pd.DataFrame(np.random.default_rng(0).integers(9, size=(100, 3)))
    assert len(list(read(frame.to_csv()))) == 100
    with pytest.warns(UserWarning, match="table.csv: line 1.*header=True"):
        assert len(list(read(frame.to_csv(index=False)))) == 101
    for header in True, False:
        assert len(list(read(frame.to_csv(index=False), header=header))) == 101 - header


def test_rows_that_count_on_from_0_1_2_are_data(read):
    assert_rows(read("0,1,2\n3,4,5\n6,7,8\n", [0, 1, 2]), np.arange(9).reshape(3, 3))


@pytest.mark.parametrize("labels", [2, 3, 30])
@pytest.mark.parametrize("gap", [";", "\t", ","])
def test_a_first_row_whose_label_recurs_is_data(read, labels, gap):
    rows = [(f"it was a {'very ' * n}long day", f"mood_{n % labels}") for n in range(90)]
    text = "".join(gap.join(row) + "\n" for row in rows)
    assert list(read(text, (0, 1))) == rows
    assert list(read(f"text{gap}label\n{text}", ("text", "label"))) == rows


def test_a_name_that_recurs_among_other_words_is_a_header_with_a_warning(read):
    text = "word,meaning\ncat,a pet\nword,a unit\nfig,a fruit\n"
    with pytest.warns(UserWarning, match="header=False"):
        assert lists(read(text))["word"] == ["cat", "word", "fig"]
    assert lists(read(text, header=False))[0] == ["word", "cat", "word", "fig"]


@pytest.mark.parametrize("gap", ["n/a", "N/a", "na", "Na", "NULL", "Null"])
def test_a_gap_in_any_letter_case(read, gap):
    assert_rows(read(f"x,y\n1,{gap}\n2,3\n"), {"x": [1, 2], "y": [NAN, 3]})
    assert_rows(read(f"1,{gap}\n2,3\n"), {0: [1, 2], 1: [NAN, 3]})
    assert_rows(read(f"x,y\n1,{gap}\n2,no\n", "y"), objects(gap, "no"))


def test_sodium_is_a_name(read):
    assert_rows(read("Na\n13.5\n12.25\n"), {"Na": [13.5, 12.25]})


def test_leading_zeros_are_numbers_unless_the_column_is_declared_as_text(read):
    assert_rows(read("zip\n00501\n10001\n", "zip"), [501, 10001])
    assert_rows(read("zip\n00501\n", "zip", record_defaults={"zip": ""}), objects("00501"))


@pytest.mark.parametrize(
    ("text", "rows_without_header"),
    [
        ("0,1,2,label\n217,164,132,cat\n72,81,15,dog\n23,9,48,cat\n", 4),
        ("land,2019,2020,2021\nFR,5,7,2\nDE,9,1,4\n", 3),
        ("Ada,Oslo,?\nBo,Bern,3\nCy,Rome,4\n", 3),
        ("# made by hand, 2020\nbad film,0\ngood film,1\n", 3),
    ],
    ids=["numbers and a name", "years", "a mark", "a comment"],
)
def test_a_first_row_with_two_meanings_gives_a_warning(read, text, rows_without_header):
    with pytest.warns(UserWarning, match="table.csv: line 1.*header=False"):
        read(text, 0)
    assert len(list(read(text, 0, header=False, record_defaults=""))) == rows_without_header


# Decimal commas


@pytest.mark.parametrize("gap", ["\t", ","])
def test_lists_of_ids_are_not_taken_for_decimals(read, gap):
    text = f"n{gap}tags\n" + "".join(f'0{gap}"{tags}"\n' for tags in ["3", "1,20", "7", "1,2", "4"])
    with refused("line 3", "'tags'", "record_defaults"):
        read(text).to_arrays()
    assert lists(read(text, record_defaults={"tags": ""}))["tags"][1] == "1,20"


def test_a_file_has_one_decimal_mark(read):
    assert lists(read("a;b\n0,5;1,250\n2;3\n7;4\n")) == {"a": [0.5, 2, 7], "b": [1.25, 3, 4]}
    with refused("line 2", "1.250"):
        read("a;b\n0,5;1.250\n1,5;12.000\n").to_arrays()
    assert_rows(read("a;b\n0,5;1.5\n", "b"), [1.5])


# Titles


@pytest.mark.parametrize("title", ["# made by hand\n", "Towns\n\n", "Towns,,\n"])
def test_a_title_above_words_that_is_plainly_one(read, title):
    expected = {"name": ["Oslo", "Bern"], "land": ["NO", "CH"], "side": ["north", "west"]}
    assert lists(read(f"{title}name,land,side\nOslo,NO,north\nBern,CH,west\n")) == expected


@pytest.mark.parametrize("header", ["infer", False])
def test_comments_above_numbers(read, header):
    assert lists(read("# one\n# two\n1,2\n3,4\n", header=header)) == {0: [1, 3], 1: [2, 4]}


def test_a_header_that_starts_with_a_hash_is_kept(read):
    assert lists(read("## version 4\n#id\tsize\n1\t2\n3\t4\n")) == {"#id": [1, 3], "size": [2, 4]}


def test_each_file_may_have_titles_of_its_own(stream):
    files = [write(f"{n}.csv", "Part\n" * (n % 3) + f"x,y\n{n},0\n") for n in range(1, 5)]
    assert_rows(read_csv(files, "x", stream=stream), [1, 2, 3, 4])


def test_an_error_below_titles_names_the_line_in_the_file(read):
    with refused("line 6"):
        read("sep=,\nTitle\n\nx,y\n1,2\n3,?\n").to_arrays()


@pytest.mark.parametrize(
    ("text", "skipped", "rows"),
    [
        ("Results\n1,2\n3,4\n", 1, 2),
        ("name\nKing,Ada\nWu,Bo\nLi,Cy\n", 1, 2),
        ("120,4,setosa,other\n1.5,2,0\n2.5,3,1\n", 1, 2),
        ("a,b\n1,2\n3,4\nx,y,z\n1,2,3\n4,5,6\n7,8,9\n1,2,3\n", 3, 4),
        ("day,rain\ndate,mm\n2020-01-01,1\n2020-01-02,2\n", 1, 2),
        ("name,score\nAda,1\nBo,2\n\nx,y,z\n" + "1,2,3\n" * 9, 4, 9),
        ("#ff0000,1\n#00ff00,1,2\n#0000ff,3,4\n", 1, 2),
    ],
    ids=[
        "no header",
        "one column",
        "numbers",
        "two tables",
        "units",
        "a table above",
        "a damaged row",
    ],
)
def test_a_line_that_may_belong_to_the_table_is_never_dropped_unasked(read, text, skipped, rows):
    with refused("table.csv", "skip_rows"):
        read(text).to_arrays()
    assert len(list(read(text, skip_rows=skipped))) == rows


@pytest.mark.parametrize(
    "lines",
    [["name", "Bo Wu", "Cy 1", "Di 2"], ["# name", "big no red 7", "no"], ["name", "Wu, Bo"]],
    ids=str,
)
@pytest.mark.parametrize("end", ["\n", "\n\n"])
def test_the_name_of_one_column_of_text_is_no_title(read, lines, end):
    assert lists(read(end.join(lines) + end)) == {lines[0]: lines[1:]}


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("question,,\nfoo,bar,baz\nab,cd,ef\ngh,ij,kl\n", True),
        ("id,name,,,\nx,Al,p,q,r\ny,Bo,1,2,3\nz,Cy,1,2,3\n", True),
        ("#word,count\nthe,many\nof,3\nto,4\n", "infer"),
        ("name,score\n\nAl,absent\nBo,3\nCy,4\n", "infer"),
        ("product\nApple iPhone\nPixel 8\nGalaxy 24\n", "infer"),
    ],
    ids=range(5),
)
def test_a_header_is_not_taken_for_a_title(read, text, header):
    name, *cells = [line.split(",")[0] for line in text.split("\n") if line]
    assert list(read(text, name, header=header)) == cells


def test_a_header_alone_gives_no_rows(read):
    assert list(read("name,age\n")) == []


# Delimiters


@pytest.mark.parametrize("gap", [";", "\t", "|", ","])
def test_sentences_of_equal_length_are_not_cut_at_spaces(read, gap):
    rows = [(f"day number {n} was fine", ["glad", "cross"][n % 2]) for n in range(90)]
    assert list(read("".join(gap.join(row) + "\n" for row in rows), (0, 1))) == rows


@pytest.mark.parametrize("gap", [" ", "   "])
def test_numbers_between_spaces_then_a_tab_and_a_name(read, gap):
    text = "".join(f'{n}.5{gap}{n % 3}{gap}{n}0.\t"model {n} deluxe"\n' for n in range(30))
    expected = [(n + 0.5, n % 3, 10 * n, f"model {n} deluxe") for n in range(30)]
    assert list(read(text, (0, 1, 2, 3))) == expected


@pytest.mark.parametrize("day", ["30 Jan 2012", "Jan 30, 2012", "2012-01-30 00:00"])
def test_one_column_of_dates_is_not_cut(read, day):
    assert list(read(f"{day}\n" * 3, 0)) == [np.datetime64("2012-01-30")] * 3


def test_two_colons_in_words_are_text(read):
    assert lists(read("up,fe80::1\ndown,fe80::2\n", header=False))[1] == ["fe80::1", "fe80::2"]
    assert lists(read("fe80::1\nfe80::2\n", header=False)) == {0: ["fe80::1", "fe80::2"]}
    assert lists(read("a::name\nstd::map\nstd::set\n")) == {"a::name": ["std::map", "std::set"]}


@pytest.mark.parametrize("delimiter", ["::", "||", " +++$+++ ", ", ", "\t\t", "¦", "、"])
@pytest.mark.parametrize("quote", ['"', "'"])
def test_long_delimiters_and_other_quotes_against_the_csv_module(read, delimiter, quote):
    pieces = ["a", "é", delimiter, "'", '"', "\nx\n", "b" + delimiter[0] + "b"]
    choose = random.Random(0).choices
    rows = [(n, "<" + "".join(choose(pieces, k=4)) + ">", n % 2) for n in range(300)]
    text = io.StringIO()
    csv.writer(text, delimiter="\1", quotechar=quote, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    options = {"delimiter": delimiter, "quotechar": quote, "header": False}
    assert list(read(text.getvalue().replace("\1", delimiter), (0, 1, 2), **options)) == rows


def test_a_long_delimiter_straddles_blocks(read):
    count = SEVERAL_BLOCKS // 25
    text = "".join(f'"{n}"<sep>"x"<sep>{n}\n' for n in range(count))
    assert_rows(read(text, (0, 2), delimiter="<sep>"), (range(count), range(count)))


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": r"\s+"},
        {"delimiter": ""},
        {"delimiter": 'a"'},
        {"delimiter": "'", "quotechar": "'"},
        {"quotechar": "''"},
        {"quotechar": " "},
        {"quotechar": 3},
    ],
    ids=str,
)
def test_marks_that_cannot_work_are_refused(read, options):
    with refused(next(iter(options)), error=ValueError):
        read("a,b\n1,2\n", **options)


# Quotes


@pytest.mark.parametrize("before", [1, 300_000])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_quotes_in_raw_text_do_not_swallow_rows_silently(read, before, end):
    texts = ["some plain text"] * before + ['"an opening quote', "plain", 'a closing one"', "last"]
    text = f"text\tlabel{end}" + "".join(f"{each}\t1{end}" for each in texts)
    with pytest.warns(UserWarning, match=f"line {before + 2} .*quotechar=None"):
        assert len(read(text, "text").to_arrays()) == len(texts) - 2
    assert read(text, "text", quotechar=None).to_arrays().tolist() == texts
    assert len(read(text, "text", quotechar='"').to_arrays()) == len(texts) - 2


def test_an_ordinary_quoted_line_break_gives_no_warning(read):
    assert lists(read('n,text,label\n1,"two\nlines, or so",0\n'))["text"] == ["two\nlines, or so"]


@pytest.mark.parametrize("cell", ['"never closed', '"quoted" and more'])
def test_a_stray_quote_names_quotechar(read, cell):
    text = f"n\ttext\n1\tplain\n2\t{cell}\n3\tlast\n"
    with refused("table.csv", "line 3", "quotechar=None"):
        read(text).to_arrays()
    assert_rows(read(text, "text", quotechar=None), objects("plain", cell, "last"))


def test_a_state_does_not_load_under_other_quoting(read):
    state = read("a,b\n1,2\n").state_dict()
    read_csv("table.csv", quotechar='"', stream="files" in str(state)).load_state_dict(state)
    with refused("quotechar", error=ValueError):
        read_csv("table.csv", quotechar=None, stream="files" in str(state)).load_state_dict(state)


# Long columns


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [("1", "2.5", 2.5), ("true", "", NAN), ("2020-01-01", "2020-01-02 03:04", "2020-01-02T03:04")],
)
def test_one_late_cell_decides_the_type_of_a_load(usual, late, expected):
    cells = [usual] * 5001 + [late] + [usual] * 70
    path = write("table.csv", "n,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    column = read_csv(path, "x").to_arrays()
    np.testing.assert_equal(column[5001], np.array(expected, column.dtype))
    assert column.dtype == ("M8[s]" if ":" in late else "float64")


def test_words_at_the_top_do_not_hide_the_numbers_below():
    path = write("table.csv", "n,age\n" + "1,unknown\n" * 3000 + "1,36\n" * 20_000)
    with refused("line 2", "unknown", "na_values"):
        read_csv(path)


def test_a_stream_keeps_the_decimal_comma_that_it_found():
    path = write("table.csv", "n;x\n" + "1;2,5\n" * 20_000 + "1;1,250\n")
    assert read_csv(path, "x", stream=True).to_arrays()[-1] == 1.25


@pytest.mark.parametrize(
    "lines",
    [
        ["a fine old film", "only 3.5 stars though"],
        ["the very end", "12 angry men", "3 little pigs"],
        ["it is a film", "all 12 of them", "some 3 of us"],
    ],
)
def test_a_little_prose_under_a_hash_is_one_column(read, lines):
    assert lists(read("\n".join(["# review", *lines]))) == {"# review": lines}


def test_enough_even_rows_under_a_comment_are_a_table(read):
    found = lists(read("# ages of trees\nname age\nash 3\nelm 4\noak 5\n"))
    assert found == {"name": ["ash", "elm", "oak"], "age": [3, 4, 5]}

"""Three tables, in the forms in which people, Windows and spreadsheets save them.

An ordinary form gives the clean result. An ambiguous one is refused with the name of the argument
that settles it, and gives the clean result with that argument.
"""

import csv
import datetime
import io

import numpy as np
import pytest
from helpers import assert_same
from reading import COMPRESS, assert_rows, objects, refused, write

from batcher import read_csv

TABLES = {
    "numbers": {
        "width": [5.1, -4.25, 0.5, 1234.5, 6.75, 2.5],
        "height": [3.5, 3.25, 0.125, 2.5, -1.5, 9.75],
        "label": [0, 1, 2, 0, 1, 2],
    },
    "people": {
        "name": ["Zoë", "King, Ada", "José", 'Bo "B" Wu', "O'Neil", "Müller; Jan"],
        "âge": [36, 4, 58, 21, 70, 15],
        "fare paid": [7.25, 80.5, 13.5, 1512.25, 0.5, 26.75],
    },
    "weather": {
        "day": [datetime.date(2020, 4, day) for day in range(3, 9)],
        "rain": [0.5, 10.75, 1200.5, 0.25, 3.5, 1.5],
        "sky": ["sun", "rain", "rain", "fog", "sun", "grêle"],
    },
}


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


each_table_one_way = pytest.mark.parametrize(
    ("table", "stream"), [("numbers", False), ("people", True), ("weather", False)], indirect=True
)


def clean(table):
    def column(cells):
        if isinstance(cells[0], datetime.date):
            return np.array(cells, "datetime64[s]")
        return objects(*cells) if isinstance(cells[0], str) else np.array(cells)

    return {name: column(cells) for name, cells in table.items()}


def saved(table, spell=None, *, header=True, gap=None, end="\n", **dialect):
    """`table` as text. `spell` maps a type to its spelling, and `gap` replaces the delimiter."""
    rows = [
        [(spell or {}).get(type(cell), lambda same: same)(cell) for cell in row]
        for row in zip(*table.values(), strict=True)
    ]
    if gap:
        dialect = {"delimiter": "\x1f", "quoting": csv.QUOTE_NONNUMERIC}
    text = io.StringIO()
    csv.writer(text, lineterminator=end, **dialect).writerows([list(table)] * header + rows)
    return text.getvalue().replace("\x1f", gap or "")


def assert_clean(content, table, stream, **options):
    dataset = read_csv(write("table.csv", content), stream=stream, **options)
    columns = dataset.to_arrays()
    for name, column in columns.items():
        if column.dtype.kind == "M":  # in whichever unit
            columns[name] = column.astype("datetime64[s]")
    assert_same(columns, clean(table))


def decimal_commas(table, **dialect):
    return saved(table, {float: lambda number: str(number).replace(".", ",")}, **dialect)


ORDINARY = {
    "plain": saved,
    "semicolons": lambda table: saved(table, delimiter=";"),
    "tabs": lambda table: saved(table, delimiter="\t"),
    "bars": lambda table: saved(table, delimiter="|"),
    "spaces": lambda table: saved(table, delimiter=" "),
    "runs of spaces": lambda table: saved(table, gap="   "),
    "indented": lambda table: "  " + saved(table, gap=" \t", end=" \n  "),
    "a space after commas": lambda table: saved(table, gap=", "),
    "spaces around semicolons": lambda table: saved(table, gap=" ; "),
    "everything quoted": lambda table: saved(table, quoting=csv.QUOTE_ALL),
    "text quoted": lambda table: saved(table, quoting=csv.QUOTE_NONNUMERIC),
    "Windows": lambda table: saved(table, end="\r\n"),
    "Windows, in text mode": lambda table: saved(table, end="\r\r\n"),
    "Macintosh": lambda table: saved(table, end="\r"),
    "mixed line ends": lambda table: saved(table).replace("\n", "\r\n", 3),
    "no last newline": lambda table: saved(table).rstrip(),
    "BOM": lambda table: "\ufeff" + saved(table, end="\r\n"),
    "BOM before a quote": lambda table: "\ufeff" + saved(table, quoting=csv.QUOTE_ALL),
    "blank rows": lambda table: "\n\n" + saved(table, end="\n\n"),
    "rows of spaces": lambda table: saved(table, end="\n  \n"),
    "rows of empty cells": lambda table: saved(table).replace("\n", "\n,,\n", 2) + ",,\n,,\n",
    "exponents": lambda table: saved(table, {float: "{:.8E}".format}),
    "plus signs": lambda table: saved(table, {float: "{:+}".format, int: "{:+}".format}),
    "a title": lambda table: "Results\n" + saved(table),
    "a title and a gap": lambda table: "Results, 2020\n\n" + saved(table),
    "a title as wide as the table": lambda table: "Results, April, 2020\n\n" + saved(table),
    "a title in a sheet": lambda table: "Results,,\n2020-04-09,,\n,,\n" + saved(table),
    "a title above semicolons": lambda table: "Results, final\n" + saved(table, delimiter=";"),
    "a title above spaces": lambda table: "Results\n" + saved(table, gap="   "),
    "settings": lambda table: "Station,Oslo\nHeight,23\n" + saved(table),
    "comments": lambda table: "# by hand\n# in April, May, June\n" + saved(table),
    "many comments": lambda table: "# a note\n" * 200 + saved(table),
    "Excel's hint": lambda table: "sep=;\r\n" + saved(table, delimiter=";"),
    "Excel's hint of a rare delimiter": lambda table: "\ufeffsep=^\n" + saved(table, delimiter="^"),
    "decimal commas": lambda table: decimal_commas(table, delimiter=";"),
    "decimal commas, tabs": lambda table: decimal_commas(table, delimiter="\t"),
    "decimal commas, quoted": decimal_commas,
    "two colons": lambda table: saved(table, gap="::"),
    "gzip": lambda table: COMPRESS["gzip"](("\ufeff" + saved(table, delimiter=";")).encode()),
}

# Each form, and the arguments that settle it. The error must name the first.
AMBIGUOUS = {
    "UTF-16": (lambda table: saved(table, delimiter="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "UTF-16, no BOM": (lambda table: saved(table).encode("utf-16-le"), {"encoding": "utf-16-le"}),
}


@pytest.mark.parametrize("form", ORDINARY)
@each_table_one_way
def test_an_ordinary_form_gives_the_clean_result(table, form, stream):
    assert_clean(ORDINARY[form](table), table, stream)


@pytest.mark.parametrize("form", AMBIGUOUS)
@each_table_one_way
def test_an_ambiguous_form_names_the_argument_that_settles_it(table, form, stream):
    save, options = AMBIGUOUS[form]
    with refused("table.csv", next(iter(options))):
        assert_clean(save(table), table, stream)
    assert_clean(save(table), table, stream, **options)


def test_no_header(table, stream):
    assert_clean(saved(table, header=False), dict(enumerate(table.values())), stream)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "mac-roman"])
def test_accents_in_an_older_encoding(encoding, stream):
    table = TABLES["people"]
    with refused("table.csv", "encoding"):
        assert_clean(saved(table).encode(encoding), table, stream)
    assert_clean(saved(table).encode(encoding), table, stream, encoding=encoding)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"])
def test_local_dates(spelling, stream):
    table = TABLES["weather"]
    text = saved(table, {datetime.date: lambda day: day.strftime(spelling)})
    with refused("table.csv", "day", "date_format"):
        assert_clean(text, table, stream)
    assert_clean(text, table, stream, date_format=spelling)


@pytest.mark.parametrize(
    "day",
    [
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y/%-m/%-d",
        "%Y-%b-%d",
        "%d-%b-%Y",
        "%-d %B %Y",
        "%b %-d, %Y",
        "%^B %d %Y",
    ],
)
@pytest.mark.parametrize("time", ["", " %H:%M", ", %-H:%M:%S", "T%H:%M:%SZ", " %H:%M:%S.%f +0000"])
def test_dates_with_the_year_first_or_the_month_by_name(day, time, stream):
    moments = [datetime.datetime(1999 + n, 1 + n % 12, 1 + n, n, 2 * n) for n in range(24)]
    text = saved({"n": range(24), "when": [each.strftime(day + time) for each in moments]})
    expected = np.array(moments, "M8[us]" if "%f" in time else "M8[s]" if time else "M8[D]")
    assert_rows(read_csv(write("table.csv", text), "when", stream=stream), expected)


@pytest.mark.parametrize("spelling", ["{:,.2f}", "${:.2f}", "{:.2f} €", "{:.1f}%"])
def test_formatted_numbers_do_not_become_text_unasked(spelling, stream):
    table = TABLES["people"]
    path = write("table.csv", saved(table, {float: spelling.format}))
    with refused("table.csv", "fare paid", "record_defaults"):
        read_csv(path, stream=stream).to_arrays()
    as_text = read_csv(path, "fare paid", record_defaults={"fare paid": ""}, stream=stream)
    assert_rows(as_text, objects(*map(spelling.format, table["fare paid"])))


@pytest.mark.parametrize("mark", ["#DIV/0!", "#N/A", "?", "-"])
def test_marks_in_place_of_numbers(mark, stream):
    table = TABLES["numbers"]
    text = saved(table).replace("-4.25", mark)
    with refused("table.csv", "width", mark, "na_values"):
        assert_clean(text, table, stream)
    widths = [np.nan if width == -4.25 else width for width in table["width"]]
    assert_clean(text, table | {"width": widths}, stream, na_values=[mark])


@pytest.mark.parametrize("extra", ["Total,,", "width,height,label", "Source: a survey"])
def test_a_row_of_text_below_the_numbers_is_refused(extra, stream):
    with refused("table.csv"):
        read_csv(write("table.csv", saved(TABLES["numbers"]) + extra), stream=stream).to_arrays()


def test_a_delimiter_at_the_end_of_every_line(table, stream):
    text = saved(table).replace("\n", ",\n")
    assert_clean(text, table, stream, columns={name: name for name in table})


def test_an_index_column_with_no_name(table, stream):
    text = saved({"": range(6)} | table)
    assert_clean(text, table, stream, columns={name: name for name in table})


def test_a_workbook_is_not_read_as_text(stream):
    with refused("book.xlsx"):
        read_csv(write("book.xlsx", b"PK\x03\x04" + bytes(range(256))), stream=stream).to_arrays()

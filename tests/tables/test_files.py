import csv
import gzip
import io
import json
import random
import sys
from datetime import date, timedelta

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from nearkin.runtime.errors import InputError
from nearkin.tables import (
    delimited,
    limits,
    read_cells,
    read_lines,
    read_table,
    records,
    sources,
    write_table,
)
from tests.tables.forms import DATE_LAYOUTS, FORMS, GAPS, NUMBER_DRESSES, NUMBER_MARKS, spelled

CLEAN = "name,age,city\nJosé,31,Zürich\nAnn,45,Leeds\nBob,27,Leeds\n"
ROWS = [("José", 31, "Zürich"), ("Ann", 45, "Leeds"), ("Bob", 27, "Leeds")]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture(params=["csv module", "in bulk", "csv module, by the line", "in bulk, by the line"])
def either_splitter(request, monkeypatch):
    if "in bulk" in request.param:
        monkeypatch.setattr(delimited, "BULK_LETTERS", 0)
    if "by the line" in request.param:
        monkeypatch.setattr(sources, "BLOCK_LETTERS", 1)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(saved, either_splitter, form):
    table = read_table(saved(FORMS[form](CLEAN)))
    assert (table.columns, table.rows()) == (["name", "age", "city"], ROWS)


def test_three_decimals_are_ambiguous_unless_commas_separate_the_cells(saved, either_splitter):
    text = "mass,length\n12.345,1.250 mm\n7.100,NA\n"
    assert read_table(saved(text)).rows() == [(12.345, 1.25), (7.1, None)]
    assert read_table(saved(text), decimal=",").rows() == [(12345, 1250), (7100, None)]
    assert read_table(saved('mass,share\n12.345,"0,5"\n')).rows() == [(12345, 0.5)]
    assert read_table(saved("mass;share\n12.345;0.125\n")).rows() == [(12.345, 0.125)]
    with pytest.raises(InputError, match="--decimal"):
        read_table(saved(text.replace(",", ";")))


def test_json_as_python_writes_it(saved):
    text = '{"a": 1, "b": "x"}\n\n{"a": NaN, "b": NaN}\n{"a": 2.5, "b": 3}\n'
    assert read_table(saved(text)).rows() == [(1, "x"), (None, None), (2.5, "3")]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert read_table("-").rows() == ROWS


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Cover").write(0, 0, "About")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Report")
        sheet.write_row(3, 1, ["code", "rate", "day", 2024])
        sheet.write_row(4, 1, ["007", 1.234, date(2024, 2, 1), 5])
        sheet.write_row(6, 1, ["008", 1.23456789012345, date(2024, 3, 1), 6])
    table = read_table(tmp_path / "book.xlsx")
    assert table.columns == ["code", "rate", "day", "2024"]
    assert table.rows() == [
        ("007", 1.234, date(2024, 2, 1), 5),
        ("008", 1.23456789012345, date(2024, 3, 1), 6),
    ]
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read_table(tmp_path / "book.xlsx", sheet="dta")


@pytest.mark.parametrize("seed", range(30))
def test_a_table_in_a_random_style_reads_back(saved, either_splitter, seed):
    rng = random.Random(seed)
    days = [date(2020, 1, 25)] + [date(2020, 1, 1) + timedelta(rng.randrange(900)) for _ in range(24)]
    towns = ["Köln", "New York, NY", 'The "Bay"', "None", "NA"]
    rows = [(rng.choice(towns), rng.randrange(-(10**8), 10**8) / 100, day) for day in days]
    rows[3] = (rows[3][0], None, rows[3][2])
    group, mark = rng.choice(NUMBER_MARKS)
    dress = rng.choice(NUMBER_DRESSES)
    layout = rng.choice(DATE_LAYOUTS)
    gap = rng.choice(GAPS)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, csv.QUOTE_ALL]))
    writer.writerows([["Sales"], []] * rng.randrange(2) + [["town", "amount", "day"]])
    for town, amount, day in rows:
        number = gap if amount is None else dress.format(spelled(amount, group, mark))
        writer.writerow([town, number, day.strftime(layout)])
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    assert read_table(saved(content)).rows() == rows


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        ("196\t242\t3\t881250949\n186\t302\t3\t891717742\n22\t377\t1\t878887116\n", None, 3),
        ("1,1,4.0\n1,3,4.0\n2,6,3.5\n", None, 3),
        ("ann,Alien,5\nbob,Heat,3\n", None, 2),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", None, 2),
        ("user,1,2,3\n1,5,,3\n2,,4,1\n", ["user", "1", "2", "3"], 2),
        (",Alien,Heat\nann,5,\nbob,,3\n", ["column_1", "Alien", "Heat"], 2),
        ("country,2019,2020\nPeru,3.5,4.1\nChad,1.5,2.2\n", ["country", "2019", "2020"], 2),
        ("0,1,2\n0.5,1.5,2.5\n0.1,1.2,2.2\n", ["0", "1", "2"], 2),
        ("a,a,b\n1,2,3\n", ["a", "a_2", "b"], 1),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ("a,b\n", ["a", "b"], 0),
    ],
)
def test_the_header_is_told_from_data(saved, text, names, height):
    table = read_cells(saved(text))
    assert table.height == height
    assert table.columns == (names or [f"column_{j + 1}" for j in range(table.width)])


def test_stray_quotes_lose_no_rows(saved, either_splitter):
    cells = ['"Open', "5'9\"", '"Al" Y', 'shut"']
    assert (
        read_cells(saved("k\ttext\n" + "".join(f"x\t{cell}\n" for cell in cells)))["text"].to_list() == cells
    )
    assert read_cells(saved('k\ttext\nx\t"a\nx\tb"\n'))["text"].to_list() == ['"a', 'b"']
    assert read_cells(saved('k,size\nx,5" nail\ny,6" nail\n'))["size"].to_list() == ['5" nail', '6" nail']
    assert read_cells(saved('k,text\nx,"a\nb"\ny,c\n'))["text"].to_list() == ["a\nb", "c"]


def test_ragged_rows_name_the_line_and_the_option(saved, either_splitter):
    path = saved("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    with pytest.raises(InputError, match=r"line 3 has 2 cells.*--ragged fill"):
        read_cells(path)
    assert read_table(path, ragged="fill").rows() == [(1, 2, 3), (4, 5, None), (6, 7, 8)]
    assert read_table(path, ragged="skip").rows() == [(1, 2, 3), (6, 7, 8)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 opens a quote"),
        (" \n\n", "empty"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PAR1\0\0\0", "damaged"),
        (b"PK\x03\x04 cut", "damaged"),
        (bytes(range(256)), "not text"),
        ('{"a": 1}\n{"a": ', "line 2 is not valid JSON"),
        ("a,b\n1," + "x" * 1_000_001, "line 2 has a cell of more than"),
        ("a," * 200_001, "the limit is 200,000"),
    ],
    ids=range(10),
)
def test_bad_files_get_a_message(saved, either_splitter, content, message):
    with pytest.raises(InputError, match=message):
        read_cells(saved(content))


def test_a_missing_file_suggests_its_neighbour(saved):
    with pytest.raises(InputError, match=r"Did you mean 'table\.csv'"):
        read_cells(saved(CLEAN).with_name("tabel.csv"))


def test_the_unpacked_size_is_limited(saved, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1000)
    path = saved(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000))
    with pytest.raises(InputError, match="NEARKIN_MAX_UNPACKED_GB"):
        read_cells(path)
    monkeypatch.setenv("NEARKIN_MAX_UNPACKED_GB", "1")
    assert read_cells(path).height == 100_000


def test_lines_and_baskets(saved):
    path = saved('milk, bread\r\n\r\n"jam, plum",tea,\r\nsoap\r\n')
    assert read_lines(path) == ["milk, bread", '"jam, plum",tea,', "soap"]
    assert read_lines(path, split=True) == [["milk", "bread"], ["jam, plum", "tea"], ["soap"]]


def test_public_files_lose_no_rows(public_data):
    assert read_cells(public_data / "text/sms_spam.tsv").height == 5574
    assert read_cells(public_data / "ratings/lastfm-2k/artists.dat").height == 17632
    assert len(read_lines(public_data / "ratings/groceries.csv", split=True)) == 9835


@pytest.mark.parametrize("extension", ["csv", "tsv", "csv.gz", "parquet", "jsonl", "json", "xlsx"])
def test_what_is_written_reads_back(tmp_path, extension):
    frame = pl.DataFrame({"name": ["Zoë", "東京"], "n": [-1.5, None], "day": [date(2024, 1, 2)] * 2})
    write_table(frame, tmp_path / f"out.{extension}")
    assert read_table(tmp_path / f"out.{extension}").equals(frame)


def test_text_cannot_become_a_formula(tmp_path, capsys):
    risky, plain = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "{=1}"], ["-5", "-1,5", "-", "a=b"]
    frame = pl.DataFrame({"=name": risky + plain})
    write_table(frame)
    written = [row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert written == ["'=name", *("'" + cell for cell in risky[:-1]), "{=1}", *plain]
    write_table(frame.cast(pl.Categorical(pl.Categories("named"))))
    assert [row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out))] == written
    write_table(frame, tmp_path / "out.xlsx")
    assert read_cells(tmp_path / "out.xlsx")["=name"].to_list() == [cell.strip() for cell in risky + plain]


def test_a_failed_write_leaves_the_old_file(saved):
    path = saved("old", "out.xlsx")
    with pytest.raises(InputError, match="A sheet holds"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("seed", range(40))
def test_json_lines_read_alike_in_bulk_and_in_blocks(saved, monkeypatch, seed):
    rng = random.Random(seed)
    values = [1, -7, 2.5, 1e300, 0.1, True, None, "a", '": 1', "é\n", [1], {"x": 1}, 2**63 + 1, float("nan")]
    pools = {name: rng.sample(values, rng.choice([1, 1, 2])) for name in "cab"}
    rows = [{name: rng.choice(pools[name]) for name in pools if rng.random() < 0.97} for _ in range(6)]
    path = saved("".join(json.dumps(row) + "\n" * rng.choice([1] * 20 + [2]) for row in rows), "table.jsonl")
    expected = read_cells(path)
    assert expected.height == 6
    monkeypatch.setattr(records, "HEAD_LINES", 1)
    for letters in (1, 50, 10**6):
        monkeypatch.setattr(sources, "BLOCK_LETTERS", letters)
        assert_frame_equal(read_cells(path), expected, check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["é", "£5", "20°", "½", "Müller’s", "µg", "Ñ", "—"])  # noqa: RUF001
def test_one_letter_late_in_a_file_shows_its_encoding(saved, monkeypatch, encoding, word):
    monkeypatch.setattr(sources, "PIECE_BYTES", 64)
    for pad in range(0, 64, 9):
        text = "name,n\n" + "plain,1\n" * 30 + f"{'x' * pad}{word},2\n"
        assert read_cells(saved(text.encode(encoding))).row(-1) == ("x" * pad + word, "2")


def test_files_that_were_joined(saved, either_splitter):
    assert read_table(saved(CLEAN.encode("utf-8-sig") * 2)).rows() == ROWS * 2


def test_any_space_around_a_cell_is_trimmed(saved, either_splitter):
    assert read_cells(saved("a,b\nx\xa0,\ty\nz,\xa0\n")).rows() == [("x", "y"), ("z", None)]

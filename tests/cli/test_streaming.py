"""`nearkin predict` gives the same output, notes and errors however small its batches are."""

import gzip
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import nearkin as nk
from nearkin.tables import batches, delimited, read_cells, sources, survey
from nearkin.tables.batches import Shelf
from nearkin.tables.files import read_batches
from tests.tables.forms import FORMS

KNOWN = [(0.5, "Leeds", 1), (9.5, "Oslo", 2), (19.5, "Leeds", 3), (1500.5, "Zürich", 4)]
HEADER = "name,size,city\n"
BODY = "".join(f"n{i},{i * 7 % 20}.5,{('Leeds', 'Oslo')[i % 2]}\n" for i in range(12))
CLEAN = HEADER + BODY + "José,3.5,Zürich\n"
RECORDS = "".join(f'{{"size": {i}, "city": "Oslo", "code": {i}}}\n' for i in range(9))


@pytest.fixture
def both(command, monkeypatch):
    """Predicts whole and in tiny batches, checks that the two agree, and gives what was printed."""
    X = pl.DataFrame(KNOWN, ["size", "city", "y"], orient="row")
    fixed = {"metric": "euclidean", "weights": "uniform", "scale": None, "feature_weights": None}
    nk.Regressor(1, combine="mean", **fixed).fit(X.drop("y"), X["y"]).save("m.kin")

    def run(content, line="m.kin in", code=0):
        data = content.encode() if isinstance(content, str) else content
        Path("in").write_bytes(data)
        results = []
        for letters, rows, bulk in [(10**6, 10**6, 10**6), (1, 1, 0), (40, 2, 10**6)]:
            with monkeypatch.context() as patch:
                patch.setattr(sources, "BLOCK_LETTERS", letters)
                patch.setattr(batches, "BATCH_ROWS", rows)
                patch.setattr(batches, "HELD_BYTES", rows)
                patch.setattr(delimited, "BULK_LETTERS", bulk)
                patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
                printed = command(f"predict {line}", code)
            files = [
                read_cells(path).rows() if path.suffix in (".xlsx", ".parquet") else path.read_bytes()
                for path in Path().glob("out*")
            ]
            results.append((printed, files))
        assert results[1:] == results[:1] * 2
        return printed

    return run


def column(printed, name="prediction"):
    return pl.read_csv(printed.out.encode(), infer_schema=False)[name].to_list()


@pytest.mark.parametrize("form", FORMS)
def test_every_form(both, form):
    expected = [
        min(KNOWN, key=lambda row: (row[0] - float(size)) ** 2 + (row[1] != city))[2]
        for _, size, city in (line.split(",") for line in CLEAN.splitlines()[1:])
    ]
    assert list(map(float, column(both(FORMS[form](CLEAN))))) == expected


@pytest.mark.parametrize("kind", ["csv", "tsv", "csv.gz", "parquet", "parquet.gz", "json", "jsonl", "xlsx"])
def test_every_output(both, kind):
    both(CLEAN, f"m.kin in -o out.{kind}" if kind != "parquet.gz" else f"m.kin in -o packed.{kind}")
    (written,) = Path().glob(f"*.{kind}")
    assert nk.read_table(written).row(-1)[:4] == ("José", 3.5, "Zürich", 1)
    assert written.read_bytes().startswith(b"\xef\xbb\xbf") == (kind in ("csv", "tsv"))


@pytest.mark.parametrize("form", ["gzip", "parquet", "utf-16"])
def test_standard_input(both, form):
    assert len(json.loads(both(FORMS[form](CLEAN), "m.kin - --json").out)) == 13


def test_line_breaks_in_quotes(both):
    text = HEADER + '5" nail,1.5,Oslo\n"a\n\nb ""c""\nd",2.5,Oslo\n"e\nf",3.5,Oslo\n'
    assert column(both(text), "name") == ['5" nail', 'a\n\nb "c"\nd', "e\nf"]
    assert "line 9 has 2 cells" in both(text + "g,1\n" + BODY, code=2).err


def test_notes_count_the_whole_file(both):
    text = HEADER + (BODY + "odd,1\nx,ask,Oslo\n") * 3 + "Total,5,6\nSource: a survey\n"
    notes = both(text.replace("city\n", "city\n# Made by hand\n"), "m.kin in --ragged skip").err
    for part in (
        "3 rows of the wrong length, first on line 15",
        "3 cells with no number",
        "line 46",
        "'Total'",
    ):
        assert notes.count(part) == 1


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("x,1,2,3\n", "line 15 has 4"),
        ('"x,1,Oslo\ny,1,Oslo\n', "line 15 opens"),
        ('x,"2,5",Oslo\n', "misread"),
    ],
)
def test_a_mistake_in_the_last_row_leaves_no_output(both, last, message):
    text = HEADER + "first,1.400,Oslo\n" + BODY + last
    Path("out.csv").write_text("old")
    assert both(text, code=2).out == ""
    assert message in both(text, "m.kin in -o out.csv", 2).err
    assert Path("out.csv").read_text() == "old"


def test_the_last_row_settles_the_first(both, command):
    nk.Regressor(1).fit(pl.DataFrame({"size": [1, 1400], "city": ["a", "a"]}), [1, 2]).save("whole.kin")
    text = "size;city\n" + "1.400;a\n" * 5
    assert "--decimal" in both(text, "whole.kin in", 2).err
    first, second = (float(column(both(text + last, "whole.kin in"))[0]) for last in ("0.5;a\n", "0,5;a\n"))
    assert first < 1.5 < second


def test_one_contrary_cell_is_found_among_too_many_to_survey(both, monkeypatch):
    monkeypatch.setattr(survey, "THOROUGH_SAMPLE", 3)
    text = "size;city\n" + "".join(f"1.{n};Oslo\n" for n in range(100, 140)) + "0.5;Oslo\n"
    assert "'0.5', which contradicts" in both(text, "m.kin in --decimal ,", 2).err


def test_a_nameless_column_that_is_filled_late_is_kept(both):
    text = HEADER.replace("\n", ",,\n") + BODY.replace("\n", ",,\n") + "x,1.5,Oslo,,late\n"
    assert column(both(text), "column_4") == [None] * 12 + ["late"]


def test_json_columns_follow_the_whole_file(both):
    last = '{"size": 1.5, "city": "Oslo", "code": 0.5}\n{"size": 1, "city": null, "code": "x", "new": true}\n'
    rows = json.loads(both(RECORDS + last, "m.kin in --json").out)
    assert list(rows[2].items())[:4] == [("size", 2.0), ("city", "Oslo"), ("code", "2"), ("new", None)]
    assert "line 10 is not valid" in both(RECORDS + "{\n" + RECORDS, code=2).err


@pytest.mark.parametrize("form", ["crlf", "parquet"])
def test_a_table_without_rows(both, form):
    assert both(FORMS[form](HEADER)).out == "name,size,city,prediction,unusual\n"


def test_clusters_and_sparse_models(both):
    nk.KMeans(2).fit(pl.DataFrame({"size": [0.5, 1.5, 18.5, 19.5]})).save("k.kin")
    clusters = column(both(CLEAN, "k.kin in"), "cluster")
    assert [each == clusters[0] for each in clusters] == [i * 7 % 20 < 10 for i in range(12)] + [True]
    nk.Classifier(1).fit(csr_array(np.eye(2)), ["a", "b"]).save("s.kin")
    assert column(both("x,y\n0,1\n1,0\n0,2\n", "s.kin in")) == ["b", "a", "b"]


def test_no_room_for_temporary_files(both, command, monkeypatch):
    Path("in").write_bytes(gzip.compress(CLEAN.encode()))
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    command("predict m.kin in")  # A small file needs none.
    monkeypatch.setattr(batches, "HELD_BYTES", 1)
    assert "Set TMPDIR" in command("predict m.kin in", 2).err


@pytest.mark.parametrize("name", ["long.parquet", "long.parquet.gz"])
def test_a_parquet_file_longer_than_the_read_buffer(name, tmp_path):
    table = pl.DataFrame({"x": np.random.default_rng(0).random(700_000)})
    table.write_parquet(content := io.BytesIO(), row_group_size=50_000)
    (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(content.getvalue()))
    with Shelf(on_disk=True) as shelf:
        assert read_batches(tmp_path / name, shelf).whole().equals(table)

import io
import json
from pathlib import Path

import polars as pl
import pytest

from tests.cli.test_commands import TEXTBOOK


def table(printed):
    return pl.read_csv(io.StringIO(printed.out))


def test_two_lists_with_a_cutoff(run):
    Path("names.txt").write_text("Smith, John\nZoë\n\n=cmd\n", "utf-8")
    Path("typos.txt").write_text("Smith, Jon\nqqqqqqq\nZoe\n=cmb\n")
    printed = run("search names.txt typos.txt --cutoff 1 -k 9")
    found = table(printed)
    assert found["result"].to_list() == ["match", "no match", "match", "match"]
    assert found["match"].to_list() == ["Smith, John", None, "Zoë", "'=cmd"]
    assert (found["match_row"].to_list(), found["distance"].to_list()) == ([1, None, 2, 3], [1, None, 1, 1])
    assert "Matched 3 of 4 by edit" in printed.err
    assert table(run("search names.txt typos.txt --cutoff 0"))["result"].to_list() == ["no match"] * 4


def test_two_tables_give_the_customer_example(run):
    found = table(
        run("search customers.csv new.csv -k 5 --scale minmax --features gender,age,salary --decimal .")
    )
    assert found["match_customer_id"].to_list() == ["c4", "c1", "c5", "c2", "c3"]
    assert found["rank"].to_list() == [1, 2, 3, 4, 5]


def test_one_table_is_searched_for_its_own_rows(run):
    Path("firms.csv").write_text("firm,staff\nAcme,3\nBolt,9\nAcme Ltd,4\nBolts,1\n")
    found = json.loads(run("search firms.csv --metric edit --features firm --json").out)
    assert [line["match_row"] for line in found] == [2, 4, 1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search houses.csv -k 60", "Ask for at most 59"),
        ("search houses.csv --metric edit", "one column of strings"),
        ("search houses.csv new.csv", "lacks 4 columns"),
        ("search houses.csv -o houses.csv", "would overwrite"),
        ("evaluate houses.csv -t price --report new.csv", ".html"),
    ],
)
def test_mistakes(run, line, message):
    assert message in run(line, 2).err


def test_explain_and_neighbours(run):
    run(f"fit customers.csv --target responds -o m.kin -k 3 {TEXTBOOK}")
    assert run("explain m.kin new.csv").out.startswith("007: no, with probability 67%")
    (told,) = json.loads(run("explain m.kin new.csv --row 1 --json").out)["explanations"]
    assert [(each["name"], each["row"]) for each in told["neighbors"]] == [("c4", 4), ("c1", 1), ("c5", 5)]
    assert "count from 1 to 1" in run("explain m.kin new.csv --row 2", 2).err
    assert "no interval" in run("predict m.kin new.csv --interval 0.9", 2).err
    (row,) = table(run("predict m.kin new.csv --neighbors 2")).to_dicts()
    assert (row["neighbor_1"], row["neighbor_2"], row["neighbor_2_target"], row["unusual"]) == (
        "c4",
        "c1",
        "no",
        False,
    )


def test_intervals_and_unusual_rows(run):
    run("fit houses.csv -t price --drop sold -o m.kin")
    Path("asked.csv").write_text("area,street\n100.5,a\n2000.5,a\n")
    printed = run("predict m.kin asked.csv --interval 0.9")
    usual, huge = table(printed).to_dicts()
    assert usual["low"] <= usual["prediction"] <= usual["high"] and usual["prediction"] == pytest.approx(
        100_500, rel=0.02
    )
    assert (usual["unusual"], huge["unusual"]) == (False, True) and "1 of 2 rows are unlike" in printed.err


@pytest.mark.parametrize("target", ["price", "<script>x</script>"])
def test_the_report_stands_alone_and_keeps_text_as_text(run, target):
    houses = pl.read_csv("houses.csv").rename({"street": "<script>x</script>", "area": "<img src=x>$\\frac$"})
    houses.write_csv("odd.csv")
    run(f"evaluate odd.csv -t '{target}' --folds 2 --report out.html")
    page = Path("out.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("<img") == 3
    assert "<script" not in page and "http" not in page.replace("http-equiv", "").split("base64,")[0]


def test_a_lone_column_of_names_is_matched_by_spelling(run):
    Path("names.csv").write_text("name\nJon Smith\nAnn Lee\nBob Ray\n")
    Path("asked.csv").write_text("who\nJohn Smith\nAnne Le\n")
    assert table(run("search names.csv asked.csv --header"))["match"].to_list() == ["Jon Smith", "Ann Lee"]

import io
import json
import sys
from pathlib import Path

import polars as pl
import pytest

GRID = """,Star Wars,Jurassic Park,Terminator 2,Independence Day
Sally,7,6,3,7
Bob,7,4,4,6
Chris,3,7,7,2
Lynn,4,4,6,2
Karen,7,4,3,
"""


@pytest.fixture(autouse=True)
def karens_model(run):
    Path("grid.csv").write_text(GRID)
    run("recommend fit grid.csv -o m.kin --method user --similarity cosine -k 1 --shrinkage 0 --center none")


def table(printed):
    return pl.read_csv(printed.out.encode())


def test_karen(run):
    lists = table(run("recommend top m.kin karen --why"))
    assert lists.select("user", "item", "why").rows() == [
        ("Karen", "Independence Day", "liked by users like you: Bob")
    ]
    assert table(run("recommend similar m.kin --user Karen -n 1")).rows() == [("Bob", 0.9946)]
    assert json.loads(run("info m.kin --json").out)["pairs"] == 19
    visitor = run("recommend top m.kin --history 'Star Wars=7' --history 'terminator 2=4' -n 1 --json")
    assert json.loads(visitor.out)[0]["item"] == "Independence Day"


def test_titles_filters_and_output(run):
    Path("plays.csv").write_text("userID,artistID,plays\n1,10,5\n1,20,2\n2,10,9\n2,30,1\n3,10,1\n")
    Path("names.csv").write_text("id,name\n10,Björk\n20,=cmd()\n30,E=MC2\n")
    Path("stock.txt").write_text("20\n10\n")
    run("recommend fit plays.csv --titles names.csv -o p.kin")
    run("recommend top p.kin --user 3 --among stock.txt --why -o top.csv")
    assert pl.read_csv("top.csv").select("title", "why").rows() == [("'=cmd()", "because you chose Björk")]
    assert table(run("recommend top p.kin --history E=MC2 --exclude 20"))["title"].to_list() == ["Björk"]
    assert "Did you mean 'Björk'" in run("recommend similar p.kin Bjork", 2).err
    assert "Did you mean 'Björk'" in run("recommend top p.kin --history Bjork=3", 2).err


def test_a_terminal_gets_columns_and_no_control_codes(run, monkeypatch):
    Path("odd.csv").write_text("user,item\n1,a\n1,\x1b[2Jb\n2,a\n")
    run("recommend fit odd.csv -o o.kin")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("recommend top o.kin 2").out.splitlines()[1].split()[:2] == ["2", "\\x1b[2Jb"]


def test_add_is_all_or_nothing(run):
    before = Path("m.kin").read_bytes()
    Path("new.csv").write_text("user,item,rating\nZoe,Star Wars,7\nZoe,Alien,super\n")
    assert "Row 2 (user 'Zoe', item 'Alien') has 'super'" in run("recommend add m.kin new.csv", 2).err
    assert Path("m.kin").read_bytes() == before
    Path("new.csv").write_text("Karen,Independence Day,5\n")
    run("recommend add m.kin new.csv")
    assert "no unseen item" in run("recommend top m.kin Karen").err


def test_baskets_from_standard_input(run, monkeypatch):
    def piped(command, code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"tea,milk\njam\ntea,milk,jam\negg\n")))
        return run(command, code)

    assert "--layout baskets" in piped("recommend fit - -o b.kin", 2).err
    piped("recommend fit - -o b.kin --layout baskets")
    assert table(run("recommend similar b.kin tea"))["item"][0] == "milk"


@pytest.mark.parametrize("form", ["sep=,\n{}", "# Exported today\n# Till 4\n{}", "```csv\n{}```\n"])
def test_lines_around_baskets_are_no_baskets(run, form):
    Path("b.csv").write_text(form.format("tea,milk\n#sale\ntea,milk,jam\n"))
    facts = json.loads(run("recommend fit b.csv -o b.kin --layout baskets --separator , --json").out)
    assert (facts["users"], facts["items"]) == (3, 4)


def test_a_grids_users_may_come_last(run):
    Path("g.csv").write_text("Heat,Up,Jaws,Alien,name\n1,,3,4.5,Ana\n,2.5,,5,Bo\n2,3,4,,Cy\n5,1,2,1,Di\n")
    run("recommend fit g.csv -o g.kin")
    pairs = table(run("recommend top g.kin")).select("user", "item").rows()
    assert sorted(pairs) == [("Ana", "Up"), ("Bo", "Heat"), ("Bo", "Jaws"), ("Cy", "Alien")]


def test_an_id_keeps_its_commonest_spelling_and_useless_titles_are_noted(run):
    Path("r.csv").write_text("user,item\nANA,a\nAna,b\nAna,c\nBo,d\n")
    Path("t.csv").write_text("id,title\n1,Alien\n")
    assert "No item has a title" in run("recommend fit r.csv --titles t.csv -o r.kin").err
    assert set(table(run("recommend top r.kin"))["user"]) == {"Ana", "Bo"}


def test_evaluate(run):
    assert "RMSE" in run("recommend evaluate grid.csv").out
    result = json.loads(run("recommend evaluate grid.csv --json --holdout 0.3").out)
    assert (result["split"], result["training_rows"]) == ("random", 13)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend fit grid.csv -o grid.csv", "would overwrite"),
        ("recommend fit grid.csv -o x.kin --rating stars", "no column 'stars'"),
        ("recommend add m.kin m.kin -o grid.csv", "is not a model"),
        ("recommend top m.kin -o m.kin", "would overwrite"),
        ("recommend top grid.csv", "not a nearkin model"),
        ("recommend similar m.kin", "Name one item"),
        ("recommend similar m.kin --user Karin", "Did you mean 'Karen'"),
    ],
)
def test_mistakes(run, line, message):
    assert message in run(line, 2).err
    assert Path("grid.csv").read_text() == GRID

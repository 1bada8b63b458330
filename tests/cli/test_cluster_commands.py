import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

SHOPS = """shop_id,region,sales,staff
s1,north,"1,000.5",2
s2,north,"1,100.5",3
s3,north,"1,050.5",2
s4,south,"9,000.5",30
s5,south,"9,500.5",31
s6,south,"9,200.5",33
"""


@pytest.fixture(autouse=True)
def files(command):
    Path("shops.csv").write_text(SHOPS)
    Path("new.csv").write_text("shop_id,region,sales,staff\n007,south,8000.5,28\n")
    Path("words.txt").write_text("colour\ncolor\ncolours\nnearest\nnearst\ndearest\n")
    Path("miles.csv").write_text("town,A,B,C\nA,0,1,9\nB,1,0,8\nC,9,8,0\n")


def table(text):
    return pl.read_csv(io.StringIO(text), infer_schema=False)


@pytest.mark.parametrize("line", ["cluster", "cluster --medoids", "cluster --metric gower", "tree"])
def test_labels_saves_and_assigns(command, line):
    printed = command(f"{line} shops.csv -o - --save m.kin")
    labelled = table(printed.out)
    assert labelled.drop("cluster").equals(table(SHOPS))
    north, south = labelled["cluster"][[0, 3]]
    assert north != south and labelled["cluster"].to_list() == [north] * 3 + [south] * 3
    assert "2 clear clusters" in printed.err
    assert table(command("predict m.kin new.csv").out).row(0) == ("007", "south", "8000.5", "28", south)
    assert json.loads(command("info m.kin --json").out)["n_clusters"] == 2


def test_json(command):
    found = json.loads(command("cluster shops.csv -k 2 --drop region,staff --json").out)
    high = next(cluster for cluster in found["clusters"] if "s4" in cluster["members"])
    assert (high["size"], high["typical"]) == (3, "s6")
    assert high["traits"][0]["value"] == pytest.approx(np.mean([9000.5, 9500.5, 9200.5]))


def test_the_trees_files(command):
    out = command("tree shops.csv --cut 3 --plot t.svg --heatmap h.png --newick t.nwk --report r.html").out
    assert all(f"] s{i}" in out for i in range(1, 7)) and out.count("Cluster ") == 3
    assert "<svg" in Path("t.svg").read_text() and Path("h.png").read_bytes().startswith(b"\x89PNG")
    assert Path("t.nwk").read_text().count(",") == 5
    assert "Clusters in shops.csv" in Path("r.html").read_text()


def test_a_list_of_words(command):
    assert "most typical colour" in command("cluster words.txt --metric edit --save m.kin").out
    assert table(command("predict m.kin words.txt").out)["cluster"].n_unique() == 2


@pytest.mark.parametrize("columns", [["town", "A", "B", "C"], ["C", "town", "A", "B"], ["A", "B", "C"]])
def test_given_distances(command, columns):
    pl.read_csv("miles.csv").select(columns).write_csv("miles.csv")
    command("tree miles.csv --metric precomputed --height 5 --newick t.nwk --save m.kin")
    assert Path("t.nwk").read_text() == "(C:8.5,(A:1,B:1):7.5);\n"
    assert table(command("predict m.kin miles.csv").out)["cluster"].to_list() == ["1", "1", "0"]


def test_columns_instead_of_rows(command):
    Path("genes.csv").write_text("sample,MYC,TP53,KRAS\nx,1,9,2\ny,2,5,4\nz,3,2,7\n")
    out = command("tree genes.csv --transpose --metric correlation --cut 2 -o -").out
    assert table(out).rows() == [("MYC", "1"), ("TP53", "0"), ("KRAS", "1")]


def test_weights_are_no_feature(command):
    found = json.loads(command("cluster shops.csv -k 2 --sample-weight staff --json").out)
    assert "staff" not in json.dumps(found["clusters"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster shops.csv -k 7", "at most 6"),
        ("cluster shops.csv -k many", "whole number"),
        ("cluster shops.csv -o shops.csv", "overwrite the input"),
        ("cluster shops.csv --save new.csv", "not a model"),
        ("cluster shops.csv --report new.csv", ".html"),
        ("cluster shops.csv --plot map.bmp", ".png"),
        ("cluster shops.csv --metric edit", "--features"),
        ("cluster shops.csv --drop salez", "Did you mean 'sales'"),
        ("tree shops.csv --plot a.png --heatmap a.png", "Two outputs"),
        ("tree shops.csv --newick new.csv", ".nwk"),
        ("tree shops.csv --linkage ward --metric cosine", "Euclidean"),
        ("tree words.txt --metric edit --heatmap h.png", "columns of numbers"),
    ],
)
def test_mistakes_lose_nothing(command, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = command(line, 2)
    assert message in printed.err and not printed.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_of_a_table_of_strings_assigns_by_column_name(command):
    import nearkin as nk

    words = pl.DataFrame({"id": list("abcd"), "word": ["colour", "color", "nearest", "nearst"]})
    model = nk.KMedoids(2, metric="edit", ids="id").fit(words)
    model.save("m.kin")
    Path("typos.csv").write_text("word,note\nneerest,x\ncolr,y\n")
    assigned = table(command("predict m.kin typos.csv").out)["cluster"].cast(int)
    assert assigned.to_list() == model.labels_[[2, 0]].tolist()

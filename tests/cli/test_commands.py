import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nearkin as nk

TEXTBOOK = "--metric euclidean --weights uniform --scale minmax --decimal ."


def test_the_customer_example(run):
    assert "Classifying" in run(f"fit customers.csv --target responds -o m.kin -k 3 {TEXTBOOK}").err
    (row,) = pl.read_csv(io.StringIO(run("predict m.kin new.csv").out), infer_schema=False).to_dicts()
    assert (row["customer_id"], row["prediction"]) == ("007", "no")
    assert float(row["probability"]) == pytest.approx(2 / 3, abs=1e-4)
    (row,) = json.loads(run("predict m.kin new.csv --probabilities --json").out)
    assert row["probability_yes"] == pytest.approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--target price", "Regressor"),
        ("--target sold", "Classifier"),
        ("--target street", "Classifier"),
        ("--target sold --task regress", "Regressor"),
        ("--target sold --combine median", "Regressor"),
    ],
)
def test_the_task_follows_the_target_unless_given(run, options, kind):
    run(f"fit houses.csv -o m.kin {options}")
    assert json.loads(run("info m.kin --json").out)["kind"] == kind


def test_whole_number_labels_are_numbers_in_python(run):
    run("fit houses.csv -t sold --features area -o m.kin")
    assert nk.load("m.kin").predict(pl.DataFrame({"area": [41, 199]})).to_list() == [0, 1]


def test_evaluate(run):
    result = json.loads(run("evaluate houses.csv -t price --drop sold --groups street --folds 3 --json").out)
    assert result["scores"]["model"]["rmse"]["value"] < result["scores"]["trivial"]["rmse"]["value"] / 2
    assert "Always the commonest class" in run("evaluate houses.csv -t sold --drop price").out


def test_an_earlier_prediction_column_is_kept(run):
    run("fit houses.csv -t price -o m.kin")
    pl.read_csv("houses.csv").with_columns(prediction=pl.lit("mine")).write_csv("scored.csv")
    run("predict m.kin scored.csv -o again.csv")
    again = pl.read_csv("again.csv")
    assert set(again["prediction_old"]) == {"mine"}
    assert again["prediction"].dtype.is_numeric()


def test_info_on_an_index(run):
    nk.Index(np.eye(3), "manhattan").save("i.kin")
    assert "manhattan" in run("info i.kin").out
    assert "Index" in run("predict i.kin new.csv", 2).err


def test_names_are_not_markup(run):
    Path("odd.csv").write_text("[bold]a[/x],b\x1b[2J,y\n1,2,p\n5,1,q\n2,7,p\n")
    printed = run("fit odd.csv -t y -o m.kin").out
    assert "[bold]a[/x]" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -t price -o m.kin", "absent.csv"),
        ("fit houses.csv -t prise -o m.kin", "Did you mean 'price'"),
        ("fit houses.csv -t price -o m.kin --drop aera", "Did you mean 'area'"),
        ("fit houses.csv -t price -o m.kin --features area,price", "target"),
        ("fit houses.csv -t price -o m.kin --feature-weight area", "COLUMN=NUMBER"),
        ("fit houses.csv -t price -o m.kin -k 61", "60 rows"),
        ("fit houses.csv -t price -o m.kin -k few", "few"),
        ("fit houses.csv -t price -o m.kin --balanced --task regress", "--balanced"),
        ("fit houses.csv -t street -o m.kin --task regress", "number"),
        ("fit houses.csv -t price -o nowhere/m.kin", "folder"),
        ("fit houses.csv -t price -o ./houses.csv", "overwrite"),
        ("fit houses.csv -t price -o customers.csv", "not a model"),
        ("fit empty.csv -t y -o m.kin", "no rows"),
        ("fit same.csv -t y -o m.kin", "one class"),
        ("predict m.kin new.csv -o customers.csv", "area"),
        ("predict m.kin houses.csv -o houses.csv", "overwrite"),
        ("predict m.kin houses.csv -o m.kin", "overwrite"),
        ("predict m.kin houses.csv --probabilities", "number"),
        ("predict houses.csv m.kin", "not a nearkin model"),
        ("predict cut.kin houses.csv -o customers.csv", "damaged"),
        ("info cut.kin", "damaged"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(run, line, message):
    nk.Regressor(1).fit(pl.DataFrame({"area": [1.5, 2.5]}), [1, 2]).save("m.kin")
    Path("cut.kin").write_bytes(Path("m.kin").read_bytes()[:-3])
    Path("empty.csv").write_text("x,y\n")
    Path("same.csv").write_text("x,y\n1,a\n5,a\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(line, 2)
    assert printed.out == ""
    assert printed.err.count("Error: ") == 1
    assert message in printed.err.partition("Error: ")[2]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nearkin.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "polars", "sklearn", "numba"))


@pytest.mark.parametrize(
    ("name", "target", "identifiers", "measure", "least"),
    [
        ("telco_churn", "Churn", ["customerID"], "accuracy", 0.78),
        ("ames", "SalePrice", ["Order", "PID"], "r2", 0.8),
    ],
)
def test_real_tables_as_they_are(run, public_data, name, target, identifiers, measure, least):
    path = public_data / "tables" / f"{name}.csv"
    columns = json.loads(run(f"fit {path} --target {target} -o m.kin --json").out)["columns"]
    assert [column["name"] for column in columns if column["kind"] == "identifier"] == identifiers
    run(f"predict m.kin {path} -o scored.csv")
    assert pl.read_csv("scored.csv", infer_schema=False)["prediction"].null_count() == 0
    result = json.loads(run(f"evaluate {path} --target {target} --folds 2 --json").out)
    assert result["scores"]["model"][measure]["value"] > least

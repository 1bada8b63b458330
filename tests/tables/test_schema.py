import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from nearkin.runtime.errors import InputError
from nearkin.storage import read_model, write_model
from nearkin.tables import (
    GAP,
    UNSEEN,
    Cells,
    Conventions,
    Schema,
    find_column,
    like_input,
    read_cells,
    read_table,
    read_target,
    take_rows,
)

NAN = np.nan
TABLE = {
    "id": ["007", "008", "009"],
    "Plan Type": ["Basic", "Pro", "basic "],
    "fee": [1.5, None, 3.0],
    "paid": [True, False, True],
    "since": [date(1970, 1, 2), date(1970, 2, 1), None],
}


def numbers(cells, **conventions):
    return Schema.learn_and_read({"a": cells}, conventions=Conventions(**conventions))[1].numbers[:, 0]


def kinds(X, **options):
    return [column.kind for column in Schema.learn(X, **options).columns]


@pytest.mark.parametrize("copies", [1, 1000], ids=["cell by cell", "in bulk"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "-3"], [1234.5, 2000, -3]),
        (["1.234,5", "2.000", "-3"], [1234.5, 2000, -3]),
        (["1 234,5", "\N{MINUS SIGN}2", "1e3"], [1234.5, -2, 1000]),
        (["$1,200", "($35)", "-$4", "7"], [1200, -35, -4, 7]),
        (["19,000", "64,000"], [19000, 64000]),
        (["1.200", "950"], [1200, 950]),
        (["12,34,567", "5"], [1234567, 5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["12.5 %", "3%"], [12.5, 3]),
        (["5 km/h", "7 km/h"], [5, 7]),
        (["1", " ", "NA", "N/A", "#N/A", "?", "-", ".", "null", None], [1] + [NAN] * 9),
        (["1970-01-02", "3 Jan 1970", "Sunday, January 4th, 1970", "13/01/70"], [1, 2, 3, 12]),
        (["1970-01-01T13:00:00+01:00", "1970-01-01 6:00 PM", "1970-01-02 06:00:00"], [0.5, 0.75, 1.25]),
        (["13/01/1970 12:00", "01/02/1970 00:00", "01/02/70 00:00"], [12.5, 31, 31]),
    ],
)
def test_spellings(cells, values, copies):
    assert_array_equal(numbers(cells * copies), values * copies)


def test_ambiguity_is_settled_by_an_option_or_another_column():
    with pytest.raises(InputError, match=r"column 'a', '1\.234'.*--decimal"):
        numbers(["1.234", "5.678"])
    with pytest.raises(InputError, match=r"column 'a', '01/02/1970'.*--day-first"):
        numbers(["01/02/1970"])
    assert numbers(["1.234"], decimal=",") == 1234
    assert numbers(["01/02/1970"], day_first=True) == 31
    assert numbers(["01/02/1970"], day_first=False) == 1
    assert_array_equal(Schema.learn_and_read({"a": "1.234", "b": "0,5"})[1].numbers, [[1234, 0.5]])
    with pytest.raises(InputError, match="mixes two conventions"):
        numbers(["13/01/2020", "01/13/2020", "01/02/2020"])


def test_one_late_cell_settles_a_long_column():
    assert numbers([f"{1 + n // 1000}.{n % 1000:03}" for n in range(9000)] + ["1.000.000"])[1] == 1001


def test_new_cells_follow_the_conventions_of_training():
    schema = Schema.learn({"n": ["1,5", "2,5"], "d": ["25/01/1970", "26/01/1970"]})
    assert_array_equal(schema.read({"n": "1.234", "d": "01/02/1970"}).numbers, [[1234, 31]])
    assert_array_equal(schema.read({"n": "1.5", "d": "1970-01-03"}).numbers, [[1.5, 2]])
    with pytest.raises(InputError, match="fitted on the day first"):
        schema.read({"n": [1, 2], "d": ["01/25/1970", "01/02/1970"]})
    with pytest.raises(InputError, match="fitted on a decimal comma"):
        schema.read({"n": ["1.5"] * 3000 + ["1.234"], "d": [None] * 3001})
    assert schema.read({"n": "1.234", "d": None}, conventions=Conventions(".")).numbers[0, 0] == 1.234


def test_units_must_match_training():
    assert Schema.learn({"w": [1.5, 9]}).read({"w": "4 kg"}).numbers == 4
    with pytest.raises(InputError, match="in 'lb'"):
        Schema.learn({"w": ["1 kg", "9 kg"]}).read({"w": "4 lb"})
    with pytest.raises(InputError, match="in '%'"):
        Schema.learn({"w": [0.1, 0.9]}).read({"w": "40%"})


def test_dates_and_spreadsheet_serial_numbers_do_not_pass_for_each_other():
    for serial in ("44092", 44092):
        with pytest.raises(InputError, match=r"'d' holds numbers, such as '44092'.*fitted on dates"):
            Schema.learn({"d": ["2020-09-18", "2021-10-29"]}).read({"d": serial})
    with pytest.raises(InputError, match=r"'d' holds dates.*fitted on numbers"):
        Schema.learn({"d": [44092, 44498]}).read({"d": "2020-09-18"})


def test_a_final_full_stop_or_wide_letters_make_no_new_category():
    cells = Schema.learn({"a": ["<=50K", ">50K"]}).read({"a": [">50K.", "<=50\uff2b", "n.a."]})
    assert_array_equal(cells.codes[:, 0], [1, 0, GAP])


def test_stray_words_are_counted_gaps(caplog):
    schema, cells = Schema.learn_and_read({"a": [*map(str, range(5, 300, 7)), "ask", "inf"]})
    assert np.isnan(cells.numbers).sum() == schema.columns["a"].gaps == 2
    assert "2 cells with no number, such as 'ask'" in caplog.text
    with pytest.raises(InputError, match="Column 'a'"):
        schema.read({"a": "ask"}, strict=True)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["0", "1", "2", "3+"] * 9, "category"),
        (["1st", "2nd", "3rd"], "category"),
        (["02134", "10001"] * 5, "category"),
        (["1.2.10", "1.3.11"], "category"),
        (["Yes", "no", "NA"], "boolean"),
        ([f"the {n} quick brown foxes jump" for n in range(30)], "text"),
        ([datetime(2024, 1, 1, tzinfo=UTC)], "date"),
        ([None, ""], "unused"),
    ],
)
def test_kinds(cells, kind):
    assert kinds({"a": cells, "b": [1.5] * len(cells)})[0] == kind


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("n", np.arange(1, 101), "identifier"),
        ("Unnamed: 0", np.arange(0, 900, 3), "identifier"),
        ("Customer", np.arange(1, 6), "identifier"),
        ("userId", np.arange(50) * 977 + 10**7, "identifier"),
        ("ref", [f"a{n}" for n in range(30)], "identifier"),
        ("store_id", np.arange(100) % 5, "category"),
        ("colour", ["blue", "green", "red"], "category"),
        ("price", np.arange(500), "number"),
        ("paid", np.arange(500) * 137 + 50_000, "number"),
        ("built", np.arange(1800, 2025), "number"),
        ("x", np.arange(100), "number"),
        ("w", np.random.default_rng(0).choice(10**6, 5000, replace=False), "number"),
    ],
)
def test_identifiers_are_told_from_distinct_features(name, values, kind):
    assert kinds(pd.DataFrame({name: values, "other": 0.5}))[0] == kind


def test_identifiers_obey_the_user_and_are_never_unnamed_or_alone():
    X = {"id": np.arange(50), "a": np.arange(50) % 7, "b": np.ones(50)}
    assert kinds(X, ids=None) == ["number"] * 3
    assert kinds(X, ids="B") == ["number", "number", "identifier"]
    assert kinds(X, features=["a"]) == ["identifier", "number", "unused"]
    assert kinds(np.column_stack(list(X.values()))) == ["number"] * 3
    assert kinds({"id": X["id"]}) == ["number"]


def test_public_tables(public_data):
    telco = Schema.learn(read_cells(public_data / "tables/telco_churn.csv")).columns
    assert (telco["TotalCharges"].kind, telco["TotalCharges"].gaps) == ("number", 11)
    for file, ids in {
        "telco_churn.csv": ["customerID"],
        "adult.csv.gz": [],
        "ames.csv": ["Order", "PID"],
    }.items():
        schema, cells = Schema.learn_and_read(read_cells(public_data / "tables" / file))
        assert [column.name for column in schema.columns if not column.is_feature] == ids
        typed = Schema.learn_and_read(read_table(public_data / "tables" / file))[1]
        for array in ("numbers", "codes", "ids"):
            assert_array_equal(getattr(typed, array), getattr(cells, array))
    assert "None" in schema.columns["Mas Vnr Type"].levels
    assert cells.ids[0].tolist() == [1, "0526301100"]


FORMS = {
    "polars": pl.DataFrame,
    "pandas": lambda table: pd.DataFrame(table).astype({"since": "datetime64[s]"}),
    "nullable": lambda table: pd.DataFrame(table).convert_dtypes().astype({"Plan Type": "category"}),
    "text": lambda table: pl.DataFrame(table).cast(pl.String),
    "dict of series": lambda table: pl.DataFrame(table).to_dict(),
    "dicts": lambda table: pl.DataFrame(table).to_dicts(),
}


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_cells(form, copies):
    X = FORMS[form]({name: values * copies for name, values in TABLE.items()})
    schema, learned = Schema.learn_and_read(X, ids="id")
    for cells in (learned, schema.read(X)):
        assert_array_equal(cells.numbers, [[1.5, 1], [NAN, 31], [3, NAN]] * copies)
        assert_array_equal(cells.codes, [[0, 1], [1, 0], [0, 1]] * copies)
        assert_array_equal(cells.ids, [["007"], ["008"], ["009"]] * copies)


def test_columns_match_by_name_or_position():
    schema = Schema.learn(TABLE)
    row = {"since": "", "PAID": "no", "extra": 1, " plan_type": "Gold", "fee": "2"}
    for X in (row, [["x", "Gold", 2, False, None]], [["Gold", 2, False, None]], pd.Series(row)):
        assert_array_equal(schema.read(X).codes, [[UNSEEN, 0]])
    assert_array_equal(schema.read(row | {" plan_type": None, "PAID": 1}).codes, [[GAP, 1]])
    with pytest.raises(InputError, match=r"'fee'.*'fees'"):
        schema.read({key.replace("fee", "fees"): value for key, value in row.items()})
    with pytest.raises(InputError, match="has 2 features"):
        schema.read(np.ones((1, 2)))
    plain = Schema.learn(pd.DataFrame({"a": [0.5], "b": [1.5]}))
    assert_array_equal(plain.read(pl.DataFrame({"B": [2], "c": [9], "a": [1]})).numbers, [[1, 2]])
    with pytest.raises(InputError, match="Did you mean 'Churn'"):
        find_column(["Churn"], "chrun")


def test_saved_cells_restore_to_the_users_rows(tmp_path):
    schema, cells = Schema.learn_and_read(TABLE)
    write_model(tmp_path / "m", "test", {"schema": schema.to_state(), "cells": cells.to_state()})
    state = read_model(tmp_path / "m")[1]
    cells = Cells.from_state(state["cells"])
    rows = Schema.from_state(state["schema"]).restore(Cells.concatenate([cells.take([2]), cells.take([1])]))
    assert rows.columns == list(TABLE)
    assert rows.rows() == [
        ("009", "Basic", 3.0, "True", None),
        ("008", "Pro", None, "False", date(1970, 2, 1)),
    ]


def test_an_array_is_copied_and_needs_no_frame_library():
    code = """
import sys, numpy as np
from nearkin.tables import Schema
X = np.ones((3, 2))
assert not np.shares_memory(Schema.learn(X).read(X).numbers, X)
assert not {"polars", "pandas", "sklearn"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_targets():
    labels, missing = read_target(["Yes", "yes ", "Yes", "No", "", "NA", None], numeric=False)
    assert labels[~missing].tolist() == ["Yes", "Yes", "Yes", "No"]
    assert not read_target(pl.Series(["NA", "EU", "None"]), numeric=False).missing.any()
    labels, missing = read_target(pd.Series([True, None, False], dtype="boolean"), numeric=False)
    assert (labels.dtype, missing.tolist()) == (bool, [False, True, False])
    assert_array_equal(read_target(["$1,200.50", "?"], numeric=True).values, [1200.5, NAN])
    with pytest.raises(InputError, match="Regression needs numbers"):
        read_target(["low", "high"], numeric=True)


def test_results_come_in_the_callers_container():
    frame = take_rows(pd.DataFrame({"a": [1, 2, 3]}, index=[7, 8, 9]), [2, 0])
    assert like_input(frame, np.array([5, 6])).to_dict() == {9: 5, 7: 6}
    assert like_input(pl.DataFrame({"a": [1]}), {"p": np.array(["x"], object)}).rows() == [("x",)]
    assert_array_equal(like_input([[1]], {"low": np.array([1]), "high": np.array([2])}), [[1, 2]])


def test_a_long_identifier_in_one_pandas_row_keeps_its_digits():
    schema = Schema.learn(pd.DataFrame({"id": [1, 2, 3], "a": [1.5, 2, 3]}))
    assert int(schema.read(pd.DataFrame({"id": [2**60 + 1], "a": [1.5]})).ids[0, 0]) == 2**60 + 1

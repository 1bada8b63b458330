"""A file as people save it gives every command the same result as the clean file."""

import csv
import io
import random
import sys
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from tests.tables.forms import DATE_LAYOUTS, FORMS, GAPS, NUMBER_DRESSES, NUMBER_MARKS, spelled

NAMES = ["user", "rating", "item", "date", "code", "returned"]
PREDICTING = (
    "-t returned -k 3 --metric euclidean --weights distance --scale standard --feature-weight rating=1"
)
RECOMMENDING = "--method user --similarity cosine -k 2 --shrinkage 0 --center none"


def visits(seed):
    """Rows with ratings high enough to have thousands, one of them missing."""
    rng = random.Random(seed)
    rows = [
        [user, rng.randrange(90_000, 300_000) / 100, item, date(2024, 1, 25) + timedelta(rng.randrange(99))]
        for user in ("José", "Ann", "Bob", "Eve", "Kim", "Max")
        for item in rng.sample(["Zürich", "Leeds", "Oslo", "None", "NA", "Lima"], 4)
    ]
    rows[5][1] = None
    return [[*row, f"c{n:05}", rng.choice(["stay", "leave"])] for n, row in enumerate(rows)]


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def respelled(column, spell, separator=",", gap=""):
    j = NAMES.index(column)
    rows = ([*row[:j], gap if row[j] is None else spell(row[j]), *row[j + 1 :]] for row in ROWS)
    return as_csv([NAMES, *rows], separator)


ROWS = visits(0)
CLEAN = as_csv([NAMES, *ROWS])
FILES = {
    **{name: form(CLEAN) for name, form in FORMS.items()},
    **{f"gap {gap}": respelled("rating", str, gap=gap) for gap in GAPS[1:]},
    **{
        f"marks {marks}": respelled("rating", lambda x, m=marks: spelled(x, *m)) for marks in NUMBER_MARKS[1:]
    },
    **{f"dress {dress}": respelled("rating", dress.format) for dress in NUMBER_DRESSES[1:]},
    **{f"date {layout}": respelled("date", f"{{:{layout}}}".format) for layout in DATE_LAYOUTS[1:]},
    "decimal commas and semicolons": respelled("rating", lambda x: spelled(x, ".", ","), ";"),
    "upper-case names": as_csv([map(str.upper, NAMES), *ROWS]),
    "another case in a label": CLEAN.replace("stay", "Stay", 2),
    "another order": as_csv(row[::-1] for row in [NAMES, *ROWS]),
}


def table(printed):
    return pl.read_csv(printed.out.encode(), infer_schema=False)


@pytest.fixture
def results(command, monkeypatch):
    """What `fit`, `predict`, `recommend fit` and `cluster` make of some content."""
    Path("new.csv").write_text(as_csv([NAMES, *visits(1)]), "utf-8")

    def answers(printed):
        return table(printed).select("prediction", "probability").rows()

    def run(content, path="table"):
        data = content.encode() if isinstance(content, str) else content
        Path("table").write_bytes(data)

        def reading(line):
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
            return command(line)

        reading(f"fit {path} {PREDICTING} -o fitted.kin")
        reading(f"recommend fit {path} {RECOMMENDING} -o towns.kin")
        return {
            "fit": answers(command("predict fitted.kin new.csv")),
            "predict": answers(reading(f"predict other.kin {path}")),
            "recommend": sorted(table(command("recommend top towns.kin")).rows()),
            "cluster": table(reading(f"cluster {path} -k 3 -o -"))["cluster"].to_list(),
        }

    command(f"fit new.csv {PREDICTING} -o other.kin")
    return run


@pytest.fixture(scope="module")
def remembered():
    return {}


@pytest.fixture
def clean(results, remembered):
    if not remembered:
        remembered.update(results(CLEAN))
        assert all(len(set(result)) > 2 for result in remembered.values())
    return remembered


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_results_of_the_clean_file(results, clean, form):
    assert results(FILES[form]) == clean


def test_standard_input(results, clean):
    assert results(CLEAN.encode("utf-16"), "-") == clean


def test_another_case_in_a_category(results, clean):
    found = results(CLEAN.replace("Leeds", "LEEDS", 1))
    assert [found[job] for job in ("fit", "predict", "cluster")] == [
        clean[job] for job in ("fit", "predict", "cluster")
    ]


def test_extra_columns_and_leading_zeros_pass_through_predict(command, clean):
    rows = [[*row[:4], f"{n:05}", row[5], "-1.5"] for n, row in enumerate(ROWS)]
    Path("extra.csv").write_text(as_csv([[*NAMES, "extra"], *rows]), "utf-8")
    scored = table(command("predict other.kin extra.csv"))
    assert scored.select("prediction", "probability").rows() == clean["predict"]
    assert scored.select("user", "code", "extra").row(1) == ("José", "00001", "-1.5")


def test_ratings_with_no_header_or_as_a_grid(command, clean):
    long = pl.DataFrame(ROWS, NAMES, orient="row").select("user", "item", "rating")
    long.write_csv("bare.csv", include_header=False)
    long.pivot("item", index="user").write_csv("grid.csv")
    for name in ("bare.csv", "grid.csv"):
        command(f"recommend fit {name} {RECOMMENDING} -o towns.kin")
        assert sorted(table(command("recommend top towns.kin")).rows()) == clean["recommend"]


@pytest.mark.parametrize(
    "line",
    [
        f"fit t.csv {PREDICTING} -o m.kin",
        f"recommend fit t.csv {RECOMMENDING} -o m.kin",
        "cluster t.csv -k 3",
    ],
)
@pytest.mark.parametrize(
    ("content", "place", "option"),
    [
        (respelled("rating", lambda x: f"{x / 100:.3f}", ";"), "column 'rating'", "--decimal ,"),
        (respelled("date", lambda day: f"{day:%m}/02/2024"), "column 'date'", "--day-first"),
        (CLEAN.replace("\nBob", "\nBob,1\nBob", 1), "line 10", "--ragged skip"),
    ],
    ids=["number", "date", "ragged"],
)
def test_a_doubtful_file_names_the_place_and_the_option_that_settles_it(
    command, line, content, place, option
):
    Path("t.csv").write_text(content, "utf-8")
    message = command(line, 2).err
    assert place in message and option in message
    command(f"{line} {option}")


def test_three_decimals_in_a_comma_file_are_decimals(results):
    three, four = (respelled("rating", lambda x, end=end: f"{x / 100:.3f}{end}") for end in ("", "0"))
    assert results(three) == results(four)


def test_stray_words_and_missing_targets_are_counted(command):
    rows = [[ROWS[0][0], "ask", *ROWS[0][2:]], [*ROWS[1][:-1], ""], *ROWS[2:]]
    Path("t.csv").write_text(as_csv([NAMES, *rows]), "utf-8")
    notes = command(f"fit t.csv {PREDICTING} -o m.kin").err
    assert "1 cell with no number, such as 'ask'" in notes
    assert "Left out 1 of 24 rows" in notes


def test_predict_follows_the_conventions_of_fit(command):
    Path("t.csv").write_text("size;price\n1,5;1,5\n1.200,5;7\n")
    command("fit t.csv -t price -k 1 --metric euclidean --combine mean --feature-weight size=1 -o m.kin")
    Path("new.csv").write_text("size,shop\n1.234,a\n")
    assert table(command("predict m.kin new.csv")).select("size", "prediction").row(0) == ("1.234", "7.0")
    Path("new.csv").write_text("size,shop\n1.234,a\n1.5,b\n")
    assert "fitted on a decimal comma" in command("predict m.kin new.csv", 2).err

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import nearkin as nk

ROWS = [
    ("ann", "Alien", 4.5),
    ("ann", "Café", 2),
    ("bob", "Alien", 5),
    ("bob", "Up", 0),
    ("cy", "Up", 3),
    ("cy", "Café", 1),
]
BODY = "".join(f"{user},{item},{rating}\n" for user, item, rating in ROWS)
CLEAN = "user,item,rating\n" + BODY
BASKETS = [
    ["milk", "tea", "jam"],
    ["tea"],
    ["jam", "rye bread"],
    ["milk", "tea", "rye bread", "egg"],
    ["egg"],
]
LINES = "".join(",".join(basket) + "\n" for basket in BASKETS)


def contents(source, **options):
    data = nk.Recommender().fit(source, **options)._model.data
    users, items, values, _ = data.events()
    columns = data.users.ids[users], data.items.ids[items], *([] if values is None else [values])
    return data.kind, set(zip(*(column.tolist() for column in columns), strict=True))


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (path := tmp_path / "data.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return path

    return saved


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        BODY,
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.replace(",", "|").encode()),
        "Our ratings\n\n Customer ID , Film , STARS \n" + BODY.replace("bob,Alien", " bob , ALIEN ") + "\n",
        "Kunde,Streifen,Note\n" + BODY,
        "rating,genre,movie,user\n" + "".join(f"{r},drama,{i},{u}\n" for u, i, r in ROWS),
        CLEAN + "dee,Up,N/A\n,Up,3\n",
        BODY.replace("\n", ",964982703\n"),
        BODY.replace("\n", ",2024-03-01\n"),
        "Alien,Café,Remarks,Up,user\n4.5,2,,,ann\n5,,late,0,bob\n,1,,3,cy\n",
        ",Alien,Café,Up\nann,4.5,2,\nbob,5,,0\ncy,,1,3\n",
        "Name;Alien;Café;Up;Unseen\nann;4,5;2;-;\nbob;5;?;0;\ncy;NA;1;3;\n",
    ],
    ids=range(14),
)
def test_files_as_people_save_them(saved, content):
    assert contents(saved(content)) == ("ratings", set(ROWS))


def test_frames_of_every_shape(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
    grid = frame.pivot(index="user", columns="item", values="rating")
    pl.DataFrame(frame.to_dict("list")).write_excel(tmp_path / "book.xlsx")
    for source in (
        ROWS,
        frame,
        frame.set_index(["user", "item"]),
        grid,
        frame.to_dict("records"),
        tmp_path / "book.xlsx",
    ):
        assert contents(source) == ("ratings", set(ROWS))
    assert contents(frame.set_axis(list("abc"), axis=1), item="a", user="b", count="c") == (
        "counts",
        {(i, u, r) for u, i, r in ROWS if r},
    )
    assert contents(grid.to_numpy())[1] == {
        (0, 0, 4.5),
        (0, 1, 2),
        (1, 0, 5),
        (1, 2, 0),
        (2, 1, 1),
        (2, 2, 3),
    }


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil"])
def test_sparse_matrices(form):
    def matrix(values):
        return scipy.sparse.coo_array((values, ([0, 0, 3], [5, 1, 1])), (5, 7)).asformat(form)

    assert contents(matrix([1, 1, 1])) == ("plain", {(0, 5), (0, 1), (3, 1)})
    assert contents(matrix([2.5, -1, 1])) == ("ratings", {(0, 5, 2.5), (0, 1, -1), (3, 1, 1)})
    assert contents(matrix([2, 700, 1]))[0] == contents(matrix([2, 7, 1]), kind="counts")[0] == "counts"


def test_baskets(saved):
    expected = "plain", {(number, item) for number, basket in enumerate(BASKETS) for item in basket}
    padded = "".join(";".join(basket + [""] * (4 - len(basket))) + "\n" for basket in BASKETS)
    assert contents(BASKETS) == contents(saved(LINES)) == contents(saved(padded)) == expected
    model = (
        nk.Recommender()
        .fit(BASKETS)
        .partial_fit([["tea", "egg"], ["jam", "egg"]])
        .partial_fit(saved("tea,jam\n"))
    )
    assert model.users_.tolist() == list(range(8))
    assert len(model.items_) == 5


def test_a_first_row_of_words_is_data_if_it_comes_up_again(saved):
    assert contents(saved("ann,Alien\nbob,Up\nann,Up\n"))[1] == {
        ("ann", "Alien"),
        ("bob", "Up"),
        ("ann", "Up"),
    }
    with pytest.raises(ValueError, match="--header or --no-header"):
        contents(saved("ann,Alien\nbob,Up\n"))


def test_grids_of_numbered_items_and_of_purchases(saved):
    assert contents(saved("user,10,20\n1,5,\n2,3,4\n")) == ("ratings", {(1, 10, 5), (2, 10, 3), (2, 20, 4)})
    assert contents(saved("user,a,b\n1,1,0\n2,1,1\n")) == ("plain", {(1, "a"), (2, "a"), (2, "b")})


def test_ids_keep_zeros_size_and_meaningful_case(saved):
    text = "user,item,liked\n007,aB3,yes\n7,Ab3,no\n9007199254740993,NA,yes\n"
    assert contents(saved(text))[1] == {("007", "aB3", 1), ("7", "Ab3", 0), ("9007199254740993", "NA", 1)}
    assert contents({"user": np.array([-5, 2**62]), "item": [1.0, 2.0]})[1] == {(-5, 1), (2**62, 2)}


def test_typographic_punctuation_is_the_same_id():
    assert contents([(1, "Ocean's 11"), (2, "Ocean\u2019s 11")])[1] == {(1, "Ocean's 11"), (2, "Ocean's 11")}


def test_titles_from_a_column(saved):
    model = nk.Recommender().fit(saved("userId,movieId,title\n1,5,Up\n1,6,Heat\n2,5,Up\n"))
    assert model.recommend(2).select("item", "title").rows() == [(6, "Heat")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "dee,Up,great\n", r"Row 7 \(user 'dee', item 'Up'\) has 'great' in column 'rating'"),
        (CLEAN + "dee,Up,inf\n", "Row 7"),
        (CLEAN + "dee,Up\n", "line 8 has 2 cells"),
        (BODY + "dee,Up,3,4\n", "line 7 has 4 cells"),
        ("user,rating\nann,4\n", "no item column"),
        ("user,item,rating\n", "no row"),
        ("user,item,quantity\nann,Up,-2\n", "count of -2"),
        ("user;item;rating\nann;Up;1.234\n", "--decimal"),
        (
            "name,Alien,Up,Heat,Jaws,Big\nann,4,good,1,1,1\nbob,3,2,1,1,1\n",
            "user 'ann' has 'good' in column 'Up'",
        ),
    ],
)
def test_bad_files(saved, text, message):
    with pytest.raises(ValueError, match=message):
        contents(saved(text))


def test_a_rating_far_off_the_scale_is_refused():
    rows = [(n % 20, n // 20, n % 5 + 1) for n in range(200)]
    model, slip = nk.Recommender().fit(rows), [(3, 77, 45)]
    for call in (lambda: model.partial_fit(slip), lambda: model.fit(rows + slip)):
        with pytest.raises(ValueError, match="user '3' and item '77' has the rating 45"):
            call()
    assert model.partial_fit([(4, 77, 0)]).partial_fit(slip, kind="ratings").summary()["scale"] == [0, 45]


def test_new_rows_may_name_items_by_title():
    model = (
        nk.Recommender()
        .fit([(1, 5), (2, 6)], titles={5: "Up (2009)"})
        .partial_fit([(2, "up (2009)"), (3, "6")])
    )
    assert model.items_.tolist() == [5, 6]
    assert model.recommend(1)["item"].to_list() == [6]

"""Write a small model of each kind, and its answers, for the current format version.

    python -m tests.model_files.write

Once a version is released, its folder never changes: every later nearkin must open those files.
"""

import json
from pathlib import Path

import numpy as np
from scipy import sparse

import nearkin as nk
from nearkin.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent
WORDS = ["colour", "collar", "nearest", "neatest", "neighbour", "harbour", "café", "distance"]
POINTS = [[0.5, 0.3, -0.2, 0.1], [0.0, 2.0, 0.25, 1.0]]
ROWS = [
    {
        "age": 31,
        "fee": "$12.50",
        "plan": "basic",
        "joined": "2023-02-01",
        "note": "the parcel came very late",
    },
    {"age": None, "fee": "$48.00", "plan": "PLUS", "joined": "2021-07-15", "note": "a quick and kind reply"},
    {"age": 67, "fee": "$30.25", "plan": "unseen", "joined": None, "note": None},
]
SHOPS = [{"area": 42.0, "staff": 2, "town": "north"}, {"area": 260.0, "staff": 11, "town": "south"}]


def customers(rng, count=80):
    """A table with an identifier, numbers with gaps, money, a category, dates and text; two targets."""
    age, fee = rng.integers(18, 80, count), rng.uniform(5, 60, count)
    leaves = fee - age / 2 + rng.normal(0, 12, count) > 10
    words = {True: "late broken parcel rude the came very a", False: "quick kind reply thanks the and very a"}
    table = {
        "customer_id": [f"C{number}" for number in range(count)],
        "age": [None if rng.random() < 0.1 else int(each) for each in age],
        "fee": [f"${each:.2f}" for each in fee],
        "plan": rng.choice(["basic", "plus", "pro"], count).tolist(),
        "joined": (np.datetime64("2021-01-01") + rng.integers(0, 1000, count)).astype(str).tolist(),
        "note": [
            " ".join(rng.choice(words[each].split(), 7)) for each in (rng.random(count) < 0.3 + leaves / 2)
        ],
    }
    return table, np.where(leaves, "leaves", "stays"), 12 * fee + age + rng.normal(0, 10, count)


def models():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 4))
    dense = nk.Index(points[:25], "mahalanobis")
    dense.add(points[25:])
    dense.remove([3, 26])
    table, label, spent = customers(rng)
    size = rng.choice([1, 3, 6], 40)
    shops = {
        "area": rng.normal(45 * size, 8).round(1),
        "staff": 2 * size + rng.integers(0, 2, 40),
        "town": rng.choice(["north", "south"], 40).tolist(),
    }
    seen = np.argwhere(rng.random((20, 12)) < 0.5)
    ratings = [
        (f"u{user}", f"i{item}", int(rng.integers(1, 4) + 2 * ((user + item) % 2))) for user, item in seen
    ]
    return {
        "index-dense": dense,
        "index-sparse": nk.Index(sparse.csr_array(points * (points > -0.3)), "cosine"),
        "index-strings": nk.Index(WORDS, "edit"),
        "classifier": nk.Classifier().fit(table, label),
        "regressor": nk.Regressor().fit(table, spent),
        "recommender": nk.Recommender().fit(ratings),
        "kmeans": nk.KMeans(3).fit(shops),
        "kmedoids": nk.KMedoids(3, metric="gower").fit(shops),
        "hierarchy": nk.Hierarchy(n_clusters=3).fit(shops),
    }


def ask(name, model):
    """The model's answers to fixed questions, as lists. Old files are asked too, so never change one."""
    match name:
        case "index-dense":
            answers = model.search(POINTS, k=4)._asdict() | {"held": model.rows}
        case "index-sparse":
            answers = model.search(sparse.csr_array(POINTS), k=4)._asdict()
        case "index-strings":
            answers = model.search(["color", "cafe"], k=3)._asdict()
        case "classifier":
            answers = {
                "labels": model.predict(ROWS),
                "probabilities": model.predict_proba(ROWS),
                "nearest": [each.neighbors[0].name for each in model.explain(ROWS)],
                "unusual": model.is_unusual(ROWS),
            }
        case "regressor":
            answers = {"values": model.predict(ROWS), "intervals": model.predict_interval(ROWS, coverage=0.8)}
        case "recommender":
            top, visitor = (
                model.recommend(["u0", "u7"], n=2),
                model.recommend(history={"i1": 5, "i2": 1}, n=2),
            )
            answers = {
                "items": top["item"],
                "scores": top["score"],
                "visitor": visitor["item"],
                "ratings": model.predict("u0", ["i0", "i5", "i11"]),
                "similar": model.similar_items("i1", n=2)["item"],
            }
        case "kmeans" | "kmedoids" | "hierarchy":
            answers = {
                "clusters": model.predict(SHOPS),
                "labels": model.labels_,
                "sizes": [cluster.size for cluster in model.describe()],
            }
            if name == "hierarchy":
                answers |= {"heights": model.linkage_matrix_[-5:, 2], "cut": model.cut(5)}
            else:
                answers["inertia"] = model.inertia_
    return {question: np.asarray(answer).tolist() for question, answer in answers.items()}


def main():
    folder = FOLDER / f"format-{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name, model in models().items():
        model.save(folder / f"{name}.kin")
        # The answers are those of the model as fitted, so a file that loses anything fails the test.
        (folder / f"{name}.json").write_text(json.dumps(ask(name, model)) + "\n")


if __name__ == "__main__":
    main()

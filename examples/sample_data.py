"""Write the small made-up files that the manual's examples use into `samples/`. Files already there stay."""

from pathlib import Path

import numpy as np
import polars as pl

FOLDER = Path("samples")
FILMS = {
    "space": ["Alien", "Aliens", "Solaris", "Moon", "Gravity", "Arrival", "Dune", "Contact"],
    "family": ["Up", "Toy Story", "Coco", "Shrek", "Babe", "Paddington", "Frozen", "Ratatouille"],
    "crime": ["Heat", "Fargo", "Casino", "Chinatown", "Memento", "Zodiac", "Drive", "Rififi"],
}
LISTS = {
    "words.txt": ["colour", "collar", "nearest", "neatest", "neighbour", "harbour", "distance", "instance"],
    "typos.txt": ["color", "nearst", "nieghbour"],
    "in_stock.txt": ["Moon", "Dune", "Coco", "Babe", "Fargo", "Drive"],
}


def customers(rng, count=1000):
    """Subscribers, who tend to leave if they pay by the month, call for help often, or are young."""
    contract = rng.choice(["monthly", "yearly", "two-year"], count, p=[0.5, 0.3, 0.2])
    age, calls = rng.integers(18, 80, count), rng.poisson(2, count)
    salary = rng.lognormal(10.3 + age / 100, 0.3).round(-2)
    urge = 3 * (contract == "monthly") + 1.2 * calls + 3 * (age < 30) - 6 + rng.logistic(size=count)
    return pl.DataFrame(
        {
            "customer_id": [f"C{number:04}" for number in range(1, count + 1)],
            "age": age,
            "salary": [f"${each:,.0f}" if rng.random() > 0.05 else None for each in salary],
            "region": rng.choice(["north", "south", "east", "west"], count),
            "contract": contract,
            "support_calls": calls,
            "signed_up": np.datetime64("2021-01-01") + rng.integers(0, 1400, count),
            "churn": np.where(urge > 0, "yes", "no"),
        }
    )


def ratings(rng, users=60):
    """Each user loves one kind of film, and mostly watches that."""
    kinds = np.repeat(np.arange(len(FILMS)), 8)
    loved = rng.integers(len(FILMS), size=(users, 1)) == kinds
    user, film = np.nonzero(rng.random(loved.shape) < np.where(loved, 0.6, 0.15))
    stars = np.clip(rng.normal(np.where(loved[user, film], 4.4, 2.2), 0.7).round(), 1, 5)
    return pl.DataFrame({"user": user + 1, "movie": film + 1, "rating": stars.astype(int)})


def genes(rng, count=64, samples=12):
    """Expression levels of genes that follow eight patterns."""
    levels = np.tile(rng.normal(size=(8, samples)), (count // 8, 1)) + rng.normal(8, 0.3, (count, samples))
    table = pl.DataFrame(levels.round(2), schema=[f"sample_{number + 1}" for number in range(samples)])
    return table.select(pl.format("gene-{}", pl.int_range(count) + 1).alias("gene"), pl.all())


def main():
    rng = np.random.default_rng(0)
    people, rated = customers(rng), ratings(rng).sample(fraction=1, shuffle=True, seed=0)
    titles = [title for kind in FILMS.values() for title in kind]
    tables = {
        "customers.csv": people.head(-5),
        "new.csv": people.tail(5).drop("churn"),
        "ratings.csv": rated.head(-20).sort("user", "movie"),
        "this_week.csv": rated.tail(20),
        "movies.csv": pl.DataFrame({"movie": range(1, len(titles) + 1), "title": titles}),
        "genes.csv": genes(rng),
    }
    texts = {name: table.write_csv() for name, table in tables.items()}
    texts |= {name: "\n".join(lines) + "\n" for name, lines in LISTS.items()}
    FOLDER.mkdir(exist_ok=True)
    for name, text in texts.items():
        if not (FOLDER / name).exists():
            (FOLDER / name).write_text(text)
    print(f"{FOLDER}/ holds {', '.join(texts)}.")


if __name__ == "__main__":
    main()

"""Generated ratings and purchases, as skewed as real ones."""

import numpy as np
import scipy.sparse

TASTES = 24


def pairs(users, items, count, seed=0):
    """Distinct (user, item) pairs in random order. Activity is log-normal, popularity follows Zipf's law,
    and each user takes most items from two of the catalogue's genres.
    """
    rng = np.random.default_rng(seed)
    activity, popularity = np.exp(rng.normal(0, 0.9, users)), 1 / (np.arange(items // TASTES) + items / 1200)
    favourites, keys = rng.integers(0, TASTES, (users, 2)), np.empty(0, np.int64)
    while len(keys) < count:
        draws = int(1.3 * (count - len(keys))) + 1000
        who = np.repeat(np.arange(users), rng.multinomial(draws, activity / activity.sum()))
        genres = np.where(
            rng.random(draws) < 0.5,
            favourites[who, rng.integers(0, 2, draws)],
            rng.integers(0, TASTES, draws),
        )
        what = rng.choice(len(popularity), draws, p=popularity / popularity.sum()) * TASTES + genres
        keys = np.sort(np.append(keys, who * items + what))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    who, what = np.divmod(rng.permutation(keys)[:count], items)
    return who, rng.permutation(items)[what]


def purchases(users, items, count):
    return scipy.sparse.csr_matrix((np.ones(count, np.float32), pairs(users, items, count)), (users, items))


def opinions(who, what, rank=8, noise=0.65, seed=0):
    """Biases, tastes and noise, of mean 0 and a spread near 1."""
    rng = np.random.default_rng(seed + 1)
    users, items = who.max() + 1, what.max() + 1
    values = (
        rng.normal(0, 0.35, users)[who] + rng.normal(0, 0.4, items)[what] + rng.normal(0, noise, len(who))
    )
    for strength in 0.35 * 0.8 ** np.arange(rank):
        values += strength * rng.normal(size=users)[who] * rng.normal(size=items)[what]
    return values


def stars(users, items, count):
    """Columns of ratings from 1 to 5."""
    who, what = pairs(users, items, count)
    return {"user": who, "item": what, "rating": np.clip(np.rint(3.6 + opinions(who, what)), 1, 5)}


def dense_sliders(users=2000, items=100, share=0.6):
    """A small catalogue that most users have mostly rated, on a slider from -10 to 10."""
    rng = np.random.default_rng(0)
    who, what = np.nonzero(rng.random((users, items)) < share * rng.uniform(0.4, 1.6, items))
    return {"user": who, "item": what, "rating": np.clip(1 + 4.5 * opinions(who, what), -10, 10).round(2)}

"""The formulas of docs/recommending.md, written plainly on dense tables with NaN for a gap."""

import numpy as np
import polars as pl


def random_grid(seed, users=30, items=24, share=0.45, whole=False):
    rng = np.random.default_rng(seed)
    grid = (
        3
        + rng.normal(size=(users, 2)) @ rng.normal(size=(2, items)) * 0.6
        + rng.normal(0, 0.4, (users, items))
    )
    grid = np.rint(grid).clip(1, 5) if whole else grid
    kept = rng.random(grid.shape) < share
    kept[np.arange(users), np.arange(users) % items] = kept[np.arange(items) % users, np.arange(items)] = True
    return np.where(kept, grid, np.nan)


def as_frame(grid, value="rating"):
    users, items = np.nonzero(~np.isnan(grid))
    return pl.DataFrame({"user": users, "item": items} | ({value: grid[users, items]} if value else {}))


def centres(grid, center):
    mean, rated = np.nanmean(grid), ~np.isnan(grid)
    if center == "baseline":
        users = np.zeros((len(grid), 1))
        for _ in range(10):
            items = np.nansum(grid - mean - users, 0) / (rated.sum(0) + 3)
            users = (np.nansum(grid - mean - items, 1) / (rated.sum(1) + 5))[:, None]
        return mean + users + items
    plain = {None: 0, "user": np.nanmean(grid, 1)[:, None], "item": np.nanmean(grid, 0)}
    return np.zeros(grid.shape) + plain[center]


def co_rated_similarities(rows, similarity, shrinkage):
    result = np.zeros((len(rows), len(rows)))
    for a, b in zip(*np.nonzero(~np.eye(len(rows), dtype=bool)), strict=True):
        both = ~np.isnan(rows[a] + rows[b])
        x, y, n = rows[a, both], rows[b, both], both.sum()
        if n and similarity == "pearson":
            x, y = x - x.mean(), y - y.mean()
        if n and similarity == "jaccard":
            result[a, b] = n / (~np.isnan(rows[a]) | ~np.isnan(rows[b])).sum() * n / (n + shrinkage)
        elif min(x @ x, y @ y) > 1e-20:
            result[a, b] = x @ y / np.sqrt((x @ x) * (y @ y)) * n / (n + shrinkage)
    return result.round(12)


def whole_similarities(rows, similarity, shrinkage):
    if similarity == "jaccard":
        has = (rows != 0) * 1.0
        result = has @ has.T / (has.sum(1) + has.sum(1)[:, None] - has @ has.T + shrinkage)
    else:
        centred = rows - rows.mean(1, keepdims=True) * (similarity == "pearson")
        norms = np.linalg.norm(centred, axis=1)
        result = centred @ centred.T / (np.outer(norms, norms) + shrinkage)
    np.fill_diagonal(result, 0)
    return result


def strongest(weights, k):
    """Each row's k highest positive entries; ties to the lower column."""
    ranks = np.argsort(np.argsort(-weights.round(10), axis=1, kind="stable"), axis=1)
    return np.where((ranks < k) & (weights > 1e-9), weights, 0)


def predictions(grid, method, similarity, k, shrinkage, center, damping=0):
    centre, result = centres(grid, center), centres(grid, "baseline")
    turn = np.transpose if method == "item" else np.asarray
    residuals = turn(grid - centre)
    similarities = co_rated_similarities(residuals, similarity, shrinkage)
    for other, column in enumerate(residuals.T):
        weights = strongest(similarities * ~np.isnan(column), k)
        for anchor in np.flatnonzero(weights.any(1)):
            rest = weights[anchor] @ np.nan_to_num(column) / (weights[anchor].sum() + damping)
            turn(result)[anchor, other] = turn(centre)[anchor, other] + rest
    return result.clip(np.nanmin(grid), np.nanmax(grid))


def strengths(grid, kind):
    if kind == "rating":
        zero = np.nanmin(grid) + 0.25 * (np.nanmean(grid) - np.nanmin(grid))
        return np.nan_to_num((grid - zero) / (np.nanmean(grid) - zero))
    if kind == "count":
        return np.nan_to_num(((1 + grid) / np.exp(np.nanmean(np.log(1 + grid), 1, keepdims=True))) ** 0.25)
    return ~np.isnan(grid) * 1.0


def ease(x, penalty, beta, relax):
    penalties = penalty * (((x != 0).sum(0) + 1) / 30) ** beta
    inverse = np.linalg.inv(x.T @ x + np.diag(penalties))
    weights = -inverse * penalties / (penalties * np.diag(inverse)) ** (1 - relax)
    np.fill_diagonal(weights, 0)
    return weights


def rp3beta(x, alpha, beta, k):
    x = x.clip(0)
    to_users, to_items = ((each / each.sum(1, keepdims=True).clip(1e-30)) ** alpha for each in (x.T, x))
    weights = to_users @ to_items / (x > 0).sum(0).clip(1) ** beta
    np.fill_diagonal(weights, 0)
    return strongest(weights, k)

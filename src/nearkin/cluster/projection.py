"""Rows on a plane, for the cluster map."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearkin.cluster.distances import between
from nearkin.cluster.subjects import Subjects
from nearkin.runtime.blas import one_blas_thread
from nearkin.tables.members import members_of, sample_rows

MOST_VECTORS, MOST_OTHERS, FEWEST_A_CLUSTER = 20_000, 1000, 20


def project(subjects: Subjects, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Some rows of every cluster, their two coordinates, and the names of the axes.

    One or two columns of numbers are shown as they are. Other vectors get their principal components,
    and anything else classical scaling of its distances.
    """
    distances, rng = subjects.distances, np.random.default_rng(0)
    are_vectors = distances.are_vectors
    share = (MOST_VECTORS if are_vectors else MOST_OTHERS) / len(labels)
    fewest = FEWEST_A_CLUSTER if labels.max() < 100 else 0
    parts = [
        own[sample_rows(len(own), max(fewest, int(len(own) * share + rng.random())), rng)]
        for own in members_of(labels)
    ]
    rows = rng.permutation(np.concatenate(parts))  # So that no cluster is painted over the others.
    if subjects.is_table:
        schema, cells = subjects.table.schema, subjects.table.cells
        columns = [column for column in schema.columns if column.is_feature]
        if len(columns) <= 2 and all(column.kind == "number" and not column.gaps for column in columns):
            names = [column.name for column in columns]
            return rows, np.column_stack([cells.numbers[rows], rows])[:, :2], [*names, "Row"][:2]
    table = distances.points.take(rows).placed() if are_vectors else between(distances, rows, rows)
    if are_vectors:
        table -= table.mean(axis=0)
    unit = np.abs(table).max() or 1.0
    table /= unit
    if not are_vectors:
        table = np.square(table) / -2
        table -= table.mean(axis=0)
        table -= table.mean(axis=1, keepdims=True)
    with one_blas_thread():
        left, strengths, right = randomized_svd(table, min(2, *table.shape), random_state=0)
    places = np.zeros((len(rows), 2))
    places[:, : len(strengths)] = left * (strengths if are_vectors else np.sqrt(strengths)) * unit
    if not are_vectors:
        return rows, places, ["First axis of the distances", "Second axis of the distances"]
    names = ["Component 1", "Component 2"]
    for j, (strength, loadings) in enumerate(zip(strengths, right, strict=True)):
        names[j] += (
            f", {strength**2 / (np.square(table).sum() or 1):.0%} of the spread{_leaders(subjects, loadings)}"
        )
    return rows, places, names


def _leaders(subjects: Subjects, loadings: np.ndarray) -> str:
    """The two columns that count most in a component, if they count for much."""
    if subjects.learned is None or subjects.metric.name in ("mahalanobis", "haversine"):  # type: ignore[union-attr]
        return ""
    schema, encoder = subjects.learned.schema, subjects.learned.space.form
    shares = np.bincount(encoder.owners, np.square(loadings))
    top = np.argsort(-shares)[:2]
    return (
        f" (most: {', '.join(schema.columns[j].name for j in top.tolist())})"
        if shares[top].sum() > 0.2
        else ""
    )

"""`nearkin cluster`."""

from typing import Annotated, Any

from typer import Option

from nearkin.cli.clustering import Comparing, Outputs, cluster_count
from nearkin.cli.options import Reading, TableFile, with_option_groups
from nearkin.cli.output import working
from nearkin.runtime.errors import InputError
lazy from nearkin.cluster import KMeans, KMedoids
lazy from nearkin.cluster.kmeans import METRICS
lazy from nearkin.tables import Conventions, find_column, read_target


@with_option_groups
def cluster(
    table: TableFile,
    *,
    k: Annotated[
        str, Option("-k", "--clusters", metavar="N", help="How many clusters: a number or auto.")
    ] = "auto",
    medoids: Annotated[
        bool, Option("--medoids", help="Centre clusters on rows, as metrics that have no means do anyway.")
    ] = False,
    sample_weight: Annotated[str | None, Option(metavar="COLUMN", help="Holds each row's weight.")] = None,
    outputs: Outputs,
    comparing: Comparing,
    reading: Reading,
) -> None:
    """Divide a table's rows into clusters, and say what sets each apart."""
    outputs.check(table)
    with working():
        uses_means = not medoids and comparing.metric in METRICS and comparing.p is None
        if sample_weight and (comparing.transpose or not uses_means):
            raise InputError(
                "--sample-weight is for k-means on the rows. Drop it, or use the metric euclidean."
            )
        rows, X, options = comparing.read(table, reading, *filter(None, [sample_weight]))
        weights: Any = None
        if sample_weight:
            column = rows[find_column(rows.columns, sample_weight)]
            weights = read_target(column, numeric=True, conventions=Conventions(reading.decimal)).values
        if uses_means:
            model: Any = KMeans(cluster_count(k), **options).fit(X, sample_weight=weights)
        else:
            model = KMedoids(cluster_count(k), p=comparing.p, **options).fit(X)
    outputs.write(model, rows, table)

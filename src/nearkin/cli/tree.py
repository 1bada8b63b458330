"""`nearkin tree`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli.clustering import Comparing, Outputs, cluster_count
from nearkin.cli.options import Reading, TableFile, with_option_groups
from nearkin.cli.output import working
from nearkin.runtime.errors import InputError
lazy from nearkin.cluster import Hierarchy
lazy from nearkin.storage import replacing

ALL_LINES, USUAL_LINES, MOST_LINES = 40, 24, 60  # A tree of up to the first is printed whole.
ASCII = str.maketrans("─│┘└┴┐┌┬┤├┼…", "-|+++++++++~")


@with_option_groups
def tree(
    table: TableFile,
    *,
    linkage: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="ward, average, complete, single, weighted, centroid, median or divisive.  "
            "[default: ward for Euclidean distance, else average]",
        ),
    ] = None,
    cut: Annotated[
        str, Option("--cut", "-k", metavar="N", help="How many clusters: a number or auto.")
    ] = "auto",
    height: Annotated[float | None, Option(metavar="DISTANCE", help="Cut at this height instead.")] = None,
    heatmap: Annotated[
        Path | None, Option(metavar="FILE", help="A clustered heat map of the numbers.")
    ] = None,
    newick: Annotated[Path | None, Option(metavar="FILE", help="The tree in the Newick format.")] = None,
    outputs: Outputs,
    comparing: Comparing,
    reading: Reading,
) -> None:
    """Arrange a table's rows in a dendrogram, and cut it into clusters."""
    outputs.check(table, heatmap, newick)
    if newick and newick.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".gz", ".kin"):
        raise InputError(f"{newick} is named like a table or a model. End the name of a Newick file in .nwk.")
    with working():
        rows, X, options = comparing.read(table, reading)
        linkage = linkage or ("ward" if comparing.metric == "euclidean" else "average")
        model = Hierarchy(
            linkage, n_clusters=cluster_count(cut), height=height, p=comparing.p, **options
        ).fit(X)
        if heatmap:
            model.heatmap(heatmap)
        if newick:
            with replacing(newick) as file:
                file.write(f"{model.newick()}\n".encode())
    lines = rows.height if rows.height <= ALL_LINES else min(max(USUAL_LINES, model.n_clusters_), MOST_LINES)
    drawing = model.outline(lines)
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        drawing = drawing.translate(ASCII)
    outputs.write(model, rows, table, f"{drawing}\n\n")

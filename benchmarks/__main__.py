"""Run nearkin beside its peers, check the answers, and print Markdown tables of speed, memory and quality."""

import argparse
import os
from fnmatch import fnmatch

from benchmarks import (
    cluster,
    cluster_untuned,
    drop_in,
    drop_in_untuned,
    growth,
    on_dask,
    predict,
    predict_untuned,
    quality,
    reading,
    recommend,
    recommend_quality,
    recommend_untuned,
    scaling,
    search,
    search_untuned,
    serving,
)
from benchmarks.harness import HEADER, Unavailable, run_case

CASES = [
    *search.CASES,
    *scaling.CASES,
    *search_untuned.CASES,
    *predict.CASES,
    *reading.CASES,
    *drop_in.CASES,
    *drop_in_untuned.CASES,
    *recommend.CASES,
    *recommend_untuned.CASES,
    *cluster.CASES,
    *cluster_untuned.CASES,
]
REPORTS = {
    **scaling.REPORTS,
    **growth.REPORTS,
    **predict.REPORTS,
    **predict_untuned.REPORTS,
    **reading.REPORTS,
    **quality.REPORTS,
    **serving.REPORTS,
    **on_dask.REPORTS,
    "quality-recommend": recommend_quality.print_quality,
    "quality-cluster": cluster.print_quality,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases to run; wildcards work (default: all)")
    parser.add_argument("--data", help="the folder of public data sets (default: $NEARKIN_DATA)")
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    parser.add_argument("--no-peers", action="store_true", help="time nearkin alone")
    options = parser.parse_args()
    if options.data:
        os.environ["NEARKIN_DATA"] = options.data

    def is_wanted(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in options.names)

    cases, reports = [case for case in CASES if is_wanted(case.name)], list(filter(is_wanted, REPORTS))
    if not cases and not reports:
        parser.error("no case has such a name; see --list")
    if options.list:
        print("\n".join([*(f"{case.name:40} {case.job}" for case in cases), *reports]))
        return
    if cases:
        print(HEADER)
    for case in cases:
        try:
            print(run_case(case, not options.no_peers), flush=True)
        except Unavailable as reason:
            print(f"| {case.job} | skipped: {reason} |")
    for name in reports:
        print()
        try:
            REPORTS[name]()
        except Unavailable as reason:
            print(f"{name} skipped: {reason}")


if __name__ == "__main__":
    main()

"""Run nearkin beside its peers, check the answers, and print a Markdown table of times and peak memory."""

import argparse
import os
from fnmatch import fnmatch

from benchmarks import cluster, drop_in, recommend, search
from benchmarks.harness import HEADER, Unavailable, run_case

CASES = [*search.CASES, *drop_in.CASES, *recommend.CASES, *cluster.CASES]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="cases to run; wildcards work (default: all)")
    parser.add_argument("--data", help="the folder of public data sets (default: $NEARKIN_DATA)")
    parser.add_argument("--list", action="store_true", help="name the cases and stop")
    parser.add_argument("--no-peers", action="store_true", help="time nearkin alone")
    options = parser.parse_args()
    if options.data:
        os.environ["NEARKIN_DATA"] = options.data
    cases = [case for case in CASES if any(fnmatch(case.name, name) for name in options.names)]
    if not cases:
        parser.error("no case has such a name; see --list")
    if options.list:
        print("\n".join(f"{case.name:20}{case.job}" for case in cases))
        return
    print(HEADER)
    for case in cases:
        try:
            print(run_case(case, not options.no_peers), flush=True)
        except Unavailable as reason:
            print(f"| {case.job} | skipped: {reason} |")


if __name__ == "__main__":
    main()

"""nearkin beside its peers, on the same input in the same run. See `python -m benchmarks --help`."""

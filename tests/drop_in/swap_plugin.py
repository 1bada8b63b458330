"""A pytest plugin that runs scikit-learn's installed tests against nearkin's drop-ins.

    python -m tests.drop_in.swap_plugin [pytest's options]

The names in `sklearn.neighbors` are replaced before the tests are imported. scikit-learn's other
estimators are loaded first and keep the originals, so the tests that compare with them still have an
oracle. The summary counts only the tests that called nearkin.
"""

import os
import sys
from collections import Counter
from functools import wraps

import pytest
import sklearn.neighbors
from sklearn.utils import all_estimators

import nearkin.sklearn
from nearkin.sklearn.base import DropIn

MODULES = ["sklearn.neighbors.tests.test_neighbors", "sklearn.neighbors.tests.test_neighbors_pipeline"]

READS_PRIVATE = {
    "test_auto_algorithm": "reads _fit_method, the tree that scikit-learn would choose",
    "test_neighbors_minkowski_semimetric_algo_warn": "reads _fit_method, after matching a warning's words",
}
"""These must fail, and only at the private attribute."""

MATCHES_WORDING = {
    "test_neighbors_minkowski_semimetric_algo_error": "the error for p < 1 with a tree",
    "test_precomputed_sparse_invalid": "the error for a graph with too few neighbours",
    "test_radius_neighbors_regressor": "the warning for a query with no neighbour",
    "test_nearest_neighbors_validate_params": "the error for an unknown mode",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "the error for weights that are all zero",
}
"""These must pass once `match=` is dropped: the kind of error or warning, and all else, is still checked."""

_callers = set()
_outcomes = Counter()


def pytest_configure():
    all_estimators()
    for name in nearkin.sklearn.__all__:
        setattr(sklearn.neighbors, name, getattr(nearkin.sklearn, name))


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := READS_PRIVATE.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AttributeError, strict=True))


@pytest.fixture(autouse=True)
def _watch_and_excuse(request, monkeypatch):
    def noting_the_caller(method):
        @wraps(method)
        def noted(*arguments, **options):
            _callers.add(request.node.nodeid)
            return method(*arguments, **options)

        return noted

    def ignoring_words(expect):
        return lambda *arguments, match=None: expect(*arguments)

    for name in ("_fit_rows", "__sklearn_is_fitted__"):
        monkeypatch.setattr(DropIn, name, noting_the_caller(getattr(DropIn, name)))
    if request.node.originalname in MATCHES_WORDING | READS_PRIVATE:
        for name in ("raises", "warns"):
            monkeypatch.setattr(pytest, name, ignoring_words(getattr(pytest, name)))


def pytest_runtest_logreport(report):
    if report.when != "call" or report.nodeid not in _callers:
        return
    if hasattr(report, "wasxfail"):
        _outcomes["read a private attribute"] += 1
    elif report.passed and report.nodeid.split("::")[-1].partition("[")[0] in MATCHES_WORDING:
        _outcomes["passed but for a message's wording"] += 1
    else:
        _outcomes[report.outcome] += 1


def pytest_terminal_summary(terminalreporter):
    counts = ", ".join(f"{count} {outcome}" for outcome, count in _outcomes.most_common())
    terminalreporter.write_line(f"{_outcomes.total()} tests called nearkin: {counts}")


if __name__ == "__main__":
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    sys.exit(pytest.main(["--pyargs", *MODULES, *sys.argv[1:]], plugins=[sys.modules[__name__]]))

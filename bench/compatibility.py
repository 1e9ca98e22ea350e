"""Run scikit-learn's own tree, forest and bagging tests on treeforge's classes.

    python bench/compatibility.py [--learn] [pytest's options]

The tests come from the installed scikit-learn. While one of their files is imported,
`sklearn.tree` and `sklearn.ensemble` hand out treeforge's classes, as if the file's import lines
had been changed; scikit-learn's own code keeps its own classes. No parameter or default is changed,
and no test is left out. `ExtraTreeClassifier` and `ExtraTreeRegressor` become our trees with
`splitter="random"`. Tests that never call a `fit` of ours are counted apart as well.

`--learn` makes `missing="learn"`, scikit-learn's rule, the default.
"""

import os
import sys
from collections import Counter
from contextlib import ExitStack
from functools import wraps
from importlib.util import find_spec
from inspect import signature
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
import sklearn.ensemble
import sklearn.tree

import treeforge

FILES = ("tree.tests.test_tree", "ensemble.tests.test_forest", "ensemble.tests.test_bagging")


def with_defaults(name, base, **defaults):
    """A subclass of `base` that differs in these defaults alone."""

    def construct(self, **given):
        base.__init__(self, **(defaults | given))

    own = signature(base.__init__)
    construct.__signature__ = own.replace(
        parameters=[
            p.replace(default=defaults.get(n, p.default)) for n, p in own.parameters.items()
        ]
    )
    return type(name, (base,), {"__init__": construct, "__module__": __name__})


ExtraTreeClassifier = with_defaults(
    "ExtraTreeClassifier", treeforge.DecisionTreeClassifier, splitter="random", max_features="sqrt"
)
ExtraTreeRegressor = with_defaults(
    "ExtraTreeRegressor", treeforge.DecisionTreeRegressor, splitter="random", max_features=1.0
)
SAME_NAME = [
    getattr(treeforge, family + task)
    for family in ("DecisionTree", "RandomForest", "ExtraTrees", "Bagging")
    for task in ("Classifier", "Regressor")
]


class Swap:
    """The pytest plugin that swaps the classes and counts the outcomes."""

    def __init__(self):
        self.counts, self.fitted = Counter(), False
        for kind in SAME_NAME:
            kind.fit = self.noticing(kind.fit)

    def noticing(self, fit):
        @wraps(fit)
        def noticed(*arguments, **keywords):
            self.fitted = True
            return fit(*arguments, **keywords)

        return noticed

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        with ExitStack() as patches:
            if isinstance(collector, pytest.Module):
                for kind in (*SAME_NAME, ExtraTreeClassifier, ExtraTreeRegressor):
                    name = kind.__name__
                    home = sklearn.tree if name in sklearn.tree.__all__ else sklearn.ensemble
                    patches.enter_context(patch.object(home, name, kind))
            return (yield)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.counts[report.outcome, self.fitted] += 1
            self.fitted = False

    def pytest_terminal_summary(self, terminalreporter):
        fitted, others = self.counts["passed", True], self.counts["passed", False]
        terminalreporter.write_line(
            f"treeforge {treeforge.__version__}, scikit-learn {sklearn.__version__}: "
            f"{fitted + others} of {self.counts.total()} pass; {others} fit nothing of ours"
        )


def main():
    if "--learn" in sys.argv:
        sys.argv.remove("--learn")
        for kind in SAME_NAME:
            if "missing" in kind.__init__.__kwdefaults__:
                kind.__init__.__kwdefaults__["missing"] = "learn"
    paths = [find_spec(f"sklearn.{name}").origin for name in FILES]
    with TemporaryDirectory() as empty:  # as the root, it keeps this project's settings out
        options = ["-q", "--tb=no", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", empty]
        status = pytest.main([*options, *paths, *sys.argv[1:]], plugins=[Swap()])
    return 0 if status == pytest.ExitCode.TESTS_FAILED else status


if __name__ == "__main__":
    sys.exit(main())

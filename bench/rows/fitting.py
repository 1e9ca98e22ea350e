"""Fitting one tree or a forest, from a matrix or from a raw frame."""

from typing import Any

from bench.datasets import load
from bench.measure import SKLEARN, YDF, Row
from bench.models import FOREST_PEERS, Spec, fit_job, forest, tree

QUICK = {"adult", "diamonds", "200-rows", "wide", "missing", "adult-pandas"}


def fit_row(name: str, spec: Spec, container: str = "matrix", **options: Any) -> Row:
    """A row that fits `spec`: a tree against scikit-learn, a forest against every peer."""
    one_tree = spec.family == "DecisionTree"
    sides = {"peers": [SKLEARN], "serial": [SKLEARN]} if one_tree else {"peers": FOREST_PEERS}
    job = fit_job(spec, lambda: load(spec.data).split(container))
    return Row(name, str(spec), job, **sides | {"quick": name.split("/")[1] in QUICK} | options)


# Each case: its data, the trees in its forest, and parameters other than the defaults.
CASES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "adult": ("adult", 40, {}),
    "diamonds": ("diamonds", 12, {}),
    "flights": ("flights", 8, {}),
    "continuous": ("continuous", 8, {}),
    "many-class": ("many-class", 16, {}),
    "wide": ("wide", 24, {}),
    "200-rows": ("200-rows", 40, {}),
    "2k-rows": ("2k-rows", 40, {}),
    "100-classes": ("100-classes", 8, {}),
    "regression": ("regression", 8, {}),
    "few-valued": ("few-valued", 12, {}),
    "many-categories": ("many-categories", 8, {}),
    "missing": ("missing", 8, {}),
    "weights": ("weights", 8, {}),
    "entropy": ("20k-rows", 8, {"criterion": "entropy"}),
    "shallow": ("100k-rows", 8, {"max_depth": 6}),
}

ROWS = [
    *(fit_row(f"tree-fit/{case}", tree(data, **more)) for case, (data, _, more) in CASES.items()),
    fit_row("tree-fit/5m-rows", tree("5m-rows", max_depth=3)),
    fit_row("tree-fit/2m-rows-full", tree("2m-rows")),
    fit_row("tree-fit/50k-columns", tree("50k-columns")),
    *(
        fit_row(f"forest-fit/{case}", forest(data, trees, **more))
        for case, (data, trees, more) in CASES.items()
    ),
    fit_row("forest-fit/5m-rows", forest("5m-rows", 8, max_depth=6), not_run=[SKLEARN, YDF]),
    fit_row("forest-fit/2m-rows-full", forest("2m-rows", 2), not_run=[SKLEARN, YDF]),
    fit_row("forest-fit/50k-columns", forest("50k-columns", 100), not_run=[YDF]),
    *(
        fit_row(f"frame-fit/{data}-{container}", forest(data, trees), container)
        for data, trees, container in [
            ("adult", 16, "pandas"),
            ("adult", 16, "polars"),
            ("diamonds", 8, "pandas"),
            ("flights", 8, "pandas"),
            ("many-categories", 8, "pandas"),
        ]
    ),
]

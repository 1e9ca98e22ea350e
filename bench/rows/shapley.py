"""SHAP values of one scikit-learn forest, against `shap` and `woodelf-explainer`."""

from typing import Any

import numpy as np
import pandas as pd

import treeforge
from bench.datasets import scaled, varied_rows
from bench.measure import OURS, SKLEARN, Job, Row
from bench.models import Spec, forest, node_count, shared, with_threads
from bench.rows.predicting import FULL

SHAP, WOODELF = "shap", "woodelf"


def shap_row(case: str, spec: Spec, rows: int, peers: list[str], **options: Any) -> Row:
    """The score is the values' mean size, on which the sides must agree."""

    def job(side: str, threads: int) -> Job:
        source = shared(spec, SKLEARN, threads).model
        X = varied_rows(spec.data, scaled(rows), "float64")

        def describe(values: np.ndarray) -> dict[str, float]:
            return {"score": float(np.abs(values).mean()), "nodes": node_count(source)}

        if side == OURS:
            from treeforge.explain import shap_values

            model = with_threads(treeforge.from_sklearn(source), threads)
            return Job(lambda: shap_values(model, X).values, describe)
        if side == WOODELF:
            from woodelf import WoodelfExplainer

            woodelf, frame = WoodelfExplainer(source), pd.DataFrame(X).add_prefix("x")
            return Job(
                lambda: woodelf.shap_values(frame, verbose=False),
                describe,
                lambda: woodelf.shap_values(frame[:2], tree_limit=1, verbose=False),
            )
        import shap

        explainer = shap.TreeExplainer(source, feature_perturbation="tree_path_dependent")
        return Job(lambda: explainer.shap_values(X, check_additivity=False), describe)

    return Row(f"shap/{case}", f"{rows:,} rows, {spec}", job, peers, serial=peers, **options)


ROWS = [
    shap_row("shallow", forest("adult", 40, max_depth=6), 1_000, [SHAP], threads="one", quick=True),
    shap_row("deep", FULL, 40, [SHAP], threads="one", floor=5, quick=True),
    # woodelf prepares each tree once, which pays on large batches.
    shap_row("large-batch", forest("regression", 16, max_depth=6), 100_000, [WOODELF]),
]

"""YDF and ONNX Runtime behind scikit-learn's method names, and the peers' text encoder."""

import math
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder


def encoder(text_columns: list[str]) -> Any:
    """Ordinal codes: far cheaper for a peer than one-hot columns."""
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype=np.float32)
    return make_column_transformer((codes, text_columns), remainder="passthrough")


class YdfForest(BaseEstimator):
    """YDF's random forest, set to do the work that scikit-learn's parameters describe."""

    def __init__(self, regression: bool, settings: dict[str, Any], n_jobs: int = 1) -> None:
        self.regression = regression
        self.settings = settings
        self.n_jobs = n_jobs

    @staticmethod
    def _columns(X: Any) -> dict[str, np.ndarray]:
        if isinstance(X, np.ndarray):
            return {"x": X}
        return {name: X[name].to_numpy() for name in X.columns}

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "YdfForest":
        """Train, without the out-of-bag evaluation that the other sides do not make."""
        import ydf

        ydf.verbose(0)
        depth = self.settings.get("max_depth")
        max_features = self.settings.get("max_features", None if self.regression else "sqrt")
        weights = {} if sample_weight is None else {"weight": sample_weight}
        learner = ydf.RandomForestLearner(
            label="label",
            weights="weight" if weights else None,
            task=ydf.Task.REGRESSION if self.regression else ydf.Task.CLASSIFICATION,
            num_trees=self.settings["n_estimators"],
            max_depth=depth + 1 if depth else -1,  # YDF counts the root as a level
            min_examples=1,
            num_candidate_attributes=-1 if max_features is None else math.isqrt(X.shape[1]),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_jobs,
        )
        self.model_ = learner.train(self._columns(X) | {"label": y} | weights)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """YDF's own output: one column for two classes or regression."""
        return self.model_.predict(self._columns(X), num_threads=self.n_jobs)

    def predict(self, X: Any) -> np.ndarray:
        """The mean, or the likeliest class."""
        output = self.predict_proba(X)
        if self.regression:
            return output
        classes = np.array(self.model_.label_classes(), dtype=int)
        return classes[output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(int)]


@cache
def _onnx_graph(model: Any) -> bytes:
    from skl2onnx import to_onnx

    example = np.zeros((1, model.n_features_in_), np.float32)
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    return to_onnx(model, example, options=options).SerializeToString()


class OnnxForest:
    """A fitted scikit-learn model, converted by skl2onnx and run by ONNX Runtime."""

    def __init__(self, source: Any, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Its idle threads would otherwise spin on into the next side's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.source = source
        self.session = onnxruntime.InferenceSession(
            _onnx_graph(source), options, providers=["CPUExecutionProvider"]
        )
        self.outputs = [output.name for output in self.session.get_outputs()]

    def _run(self, outputs: list[str], X: np.ndarray) -> np.ndarray:
        return self.session.run(outputs, {"X": np.asarray(X, np.float32)})[0]

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The label or the mean."""
        return self._run(self.outputs[:1], X).ravel()

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """The class probabilities."""
        return self._run(self.outputs[-1:], X)

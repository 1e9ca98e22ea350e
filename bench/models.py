"""One description of a model, built, fitted and judged in the same way on every side."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from sklearn.metrics import accuracy_score, r2_score

from bench import datasets
from bench.datasets import Split
from bench.measure import INTELEX, ONNX, OURS, SKLEARN, YDF, Job, refusing_fallback
from bench.peers import OnnxForest, YdfForest, encoder

FOREST_PEERS = (SKLEARN, INTELEX, YDF)


@dataclass(frozen=True)
class Spec:
    """A family such as "RandomForest", a data set, and scikit-learn's parameters."""

    family: str
    data: str
    parameters: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters)
        return f"{self.family}({settings}) on {self.data}"


def tree(data: str, **parameters: Any) -> Spec:
    """One CART tree."""
    return Spec("DecisionTree", data, tuple(parameters.items()))


def forest(data: str, trees: int, family: str = "RandomForest", **parameters: Any) -> Spec:
    """An ensemble of this many trees."""
    return Spec(family, data, (("n_estimators", trees), *parameters.items()))


def build(spec: Spec, side: str, regression: bool, threads: int) -> Any:
    """The side's unfitted estimator."""
    family, parameters = spec.family, dict(spec.parameters)
    if family == "Bagging" and side in (INTELEX, YDF):  # a forest on all features is the same
        family, parameters = "RandomForest", parameters | {"max_features": None}
    if side == YDF:
        return YdfForest(regression, parameters, threads)
    module = {
        OURS: "treeforge",
        SKLEARN: "sklearn.tree" if family == "DecisionTree" else "sklearn.ensemble",
        INTELEX: "sklearnex.ensemble",
    }[side]
    kind = getattr(import_module(module), family + ("Regressor" if regression else "Classifier"))
    return with_threads(kind(random_state=0, **parameters), threads)


def with_threads(model: Any, threads: int) -> Any:
    """Set the thread count of a model that has one."""
    if hasattr(model, "n_jobs"):
        model.n_jobs = threads
    return model


@dataclass
class Fitted:
    """A fitted estimator, and the encoder in front of it if it cannot read text."""

    model: Any
    encoder: Any = None

    def call(self, method: str, X: Any) -> Any:
        """Encode the rows if need be, and hand them to one of the model's methods."""
        return getattr(self.model, method)(self.encoder.transform(X) if self.encoder else X)

    def facts(self, split: Split) -> dict[str, float]:
        """The held-out accuracy or R², and the node count."""
        metric = r2_score if split.regression else accuracy_score
        score = metric(split.y_test, self.call("predict", split.X_test))
        return {"score": float(score), "nodes": node_count(self.model)}


def trees_of(model: Any) -> list[Any]:
    """The node arrays of a tree, or of each tree of an ensemble."""
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


def node_count(model: Any) -> int:
    """Nodes in all trees."""
    if isinstance(model, YdfForest):
        return model.model_.num_nodes()
    return sum(int(arrays.node_count) for arrays in trees_of(getattr(model, "source", model)))


def fit(spec: Spec, side: str, split: Split, threads: int) -> Fitted:
    """Fit from the user's input: a peer that cannot read text fits its encoder too."""
    X, text_encoder = split.X, None
    if hasattr(X, "columns") and side not in (OURS, YDF):
        text_encoder = encoder(datasets.text(datasets.load(spec.data).table))
        X = text_encoder.fit_transform(X)
    model = build(spec, side, split.regression, threads)
    return Fitted(model.fit(X, split.y, sample_weight=split.weights), text_encoder)


def fit_job(spec: Spec, split: Callable[[], Split]) -> Callable[[str, int], Job]:
    """The job of fitting, for any side and thread count."""

    def job(side: str, threads: int) -> Job:
        data = split()
        return Job(
            lambda: fit(spec, side, data, threads),
            lambda fitted: fitted.facts(data),
            lambda: fit(spec, side, data.head(500), threads),
        )

    return job


@cache
def _fitted_once(spec: Spec, side: str, container: str) -> Fitted:
    with refusing_fallback():
        return fit(spec, side, datasets.load(spec.data).split(container), threads=2)


def shared(spec: Spec, side: str, threads: int, container: str = "matrix") -> Fitted:
    """A model fitted once for all rows. Threads are set on it, so set them before each use."""
    if side == ONNX:
        source = _fitted_once(spec, SKLEARN, container)
        return Fitted(OnnxForest(source.model, threads), source.encoder)
    fitted = _fitted_once(spec, side, container)
    with_threads(fitted.model, threads)
    return fitted

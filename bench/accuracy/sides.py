"""The learners that are compared, and what is measured of each on one fold."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import uniform
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import RandomizedSearchCV

import treeforge
from bench.accuracy.tables import Fold

BASELINE = "scikit-learn"
N_TRIALS, N_SEARCH_FOLDS = 30, 3
_SIMULATIONS = 50  # of labels drawn from the probabilities, for which those are exactly right
_LEAST_PROBABILITY = 1e-4  # so that one probability of 0 does not decide a log loss

Record = dict[str, Any]


def loss(fold: Fold, y: np.ndarray, predictions: np.ndarray) -> float:
    """The mean squared error, or the Brier score over all classes."""
    truth = y if fold.is_regression else np.eye(predictions.shape[1])[y]
    return float(np.square(predictions - truth).sum() / len(y))


def _miscalibration(shares: np.ndarray, y: np.ndarray) -> float:
    """How far probabilities lie from the classes' shares, in tenths of the rows."""
    errors = shares - np.eye(shares.shape[1])[y]
    tenths = np.array_split(np.take_along_axis(errors, shares.argsort(0, "stable"), 0), 10)
    return float(np.abs([part.mean(axis=0) for part in tenths]).mean())


def _judge(fold: Fold, predictions: np.ndarray) -> Record:
    record = {"loss": loss(fold, fold.y_held_out, predictions)}
    if not fold.is_regression:
        own = predictions[np.arange(len(predictions)), fold.y_held_out]
        record["log_loss"] = float(-np.log(own.clip(min=_LEAST_PROBABILITY)).mean())
        record["miscalibration"] = _miscalibration(predictions, fold.y_held_out)
        chances = np.random.default_rng(0).random((_SIMULATIONS, len(predictions), 1))
        simulated = (predictions.cumsum(axis=1)[:, :-1] < chances).sum(axis=2)
        record["by_chance"] = float(np.mean([_miscalibration(predictions, y) for y in simulated]))
    return record


def _timed(fit: Callable[[], Any]) -> tuple[Any, Record]:
    started, cpu_started = time.perf_counter(), time.process_time()
    model = fit()
    return model, {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }


def _fit_and_judge(model: Any, fold: Fold) -> Record:
    _, record = _timed(lambda: model.fit(fold.X, fold.y))
    predict = model.predict if fold.is_regression else model.predict_proba
    return record | _judge(fold, predict(fold.X_held_out))


def _with_ordinal_codes(fold: Fold) -> Fold:
    def codes(X: pd.DataFrame) -> np.ndarray:
        text = X.select_dtypes("category")
        coded = {name: text[name].cat.codes.where(text[name].notna()) for name in text}
        return X.assign(**coded).to_numpy(np.float32)

    return fold._replace(X=codes(fold.X), X_held_out=codes(fold.X_held_out))


def _default_forest(fold: Fold, threads: int) -> Any:
    forest = RandomForestRegressor if fold.is_regression else RandomForestClassifier
    return forest(random_state=0, n_jobs=threads)


def _scikit_learn(fold: Fold, threads: int, _: Record) -> Record:
    forest = _default_forest(fold, threads)
    record = _fit_and_judge(forest, _with_ordinal_codes(fold))
    return record | {"nodes": sum(tree.tree_.node_count for tree in forest)}


def _randomised_search(fold: Fold, threads: int, _: Record) -> Record:
    space = {"max_features": uniform(0.1, 0.9), "min_samples_leaf": [1, 2, 3, 5, 10, 20]}

    def score(model: Any, X: np.ndarray, y: np.ndarray) -> float:
        return -loss(fold, y, model.predict(X) if fold.is_regression else model.predict_proba(X))

    forest = _default_forest(fold, threads)
    search = RandomizedSearchCV(
        forest, space, n_iter=N_TRIALS, scoring=score, cv=N_SEARCH_FOLDS, random_state=0
    )
    return _fit_and_judge(search, _with_ordinal_codes(fold))


def _lightgbm(fold: Fold, threads: int, _: Record) -> Record:
    import lightgbm

    booster = lightgbm.LGBMRegressor if fold.is_regression else lightgbm.LGBMClassifier
    return _fit_and_judge(booster(random_state=0, n_jobs=threads, verbose=-1), fold)


def _with_text(X: pd.DataFrame) -> pd.DataFrame:
    text = X.select_dtypes("category")
    return X.assign(**{name: text[name].astype(object).fillna("").astype(str) for name in text})


def _catboost(fold: Fold, threads: int, _: Record) -> Record:
    import catboost

    booster = catboost.CatBoostRegressor if fold.is_regression else catboost.CatBoostClassifier
    model = booster(
        cat_features=list(fold.X.select_dtypes("category")),
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
    )
    X, X_held_out = _with_text(fold.X), _with_text(fold.X_held_out)
    return _fit_and_judge(model, fold._replace(X=X, X_held_out=X_held_out))


def _ydf(fold: Fold, threads: int, _: Record) -> Record:
    import ydf

    ydf.verbose(0)
    task = ydf.Task.REGRESSION if fold.is_regression else ydf.Task.CLASSIFICATION
    learner = ydf.RandomForestLearner("label", task=task, num_trees=100, num_threads=threads)
    rows = _with_text(fold.X).assign(label=fold.y)
    model, record = _timed(lambda: learner.train(rows))
    predictions = model.predict(_with_text(fold.X_held_out), num_threads=threads).astype(float)
    if not fold.is_regression:
        if predictions.ndim == 1:
            predictions = np.column_stack([1 - predictions, predictions])
        predictions = predictions[:, np.argsort(np.array(model.label_classes(), int))]
    return record | _judge(fold, predictions)


def _ours(kind: str, fold: Fold, **parameters: Any) -> tuple[Any, Record]:
    task = "Regressor" if fold.is_regression else "Classifier"
    model = getattr(treeforge, kind + task)(verbose=False, **parameters)
    record = _fit_and_judge(model, fold)
    return model, record | {"nodes": model.model_.forest.node_count}


def _untuned(fold: Fold, threads: int, _: Record) -> Record:
    return _ours("RandomForest", fold, n_jobs=threads)[1]


def _reported_loss(model: Any, fold: Fold) -> float:
    """scikit-learn's Brier score is halved for two classes."""
    return model.oob_loss_ * (2 if not fold.is_regression and len(model.classes_) == 2 else 1)


def _tuned(fold: Fold, threads: int, _: Record) -> Record:
    model, record = _ours("TunedForest", fold, n_jobs=threads)
    return record | {"reported_loss": _reported_loss(model, fold)}


def _tuned_on_noise(fold: Fold, threads: int, _: Record) -> Record:
    """What a fit claims for a shuffled target, beside the loss of the best constant."""
    y = np.random.default_rng(0).permutation(fold.y)
    model = _ours("TunedForest", fold._replace(y=y), n_jobs=threads)[0]
    constant = y.var() if fold.is_regression else 1 - np.square(np.bincount(y) / len(y)).sum()
    return {"claimed_loss": _reported_loss(model, fold), "constant_loss": float(constant)}


def _tuned_small(fold: Fold, threads: int, baseline: Record) -> Record:
    return _ours("TunedForest", fold, n_jobs=threads, max_nodes=baseline["nodes"] // 10)[1]


SIDES: dict[str, Callable[[Fold, int, Record], Record]] = {
    BASELINE: _scikit_learn,
    "search": _randomised_search,
    "ydf": _ydf,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "untuned": _untuned,
    "tuned": _tuned,
    "tuned-small": _tuned_small,
    "tuned-noise": _tuned_on_noise,
}
"""Each takes a fold, the threads, and the baseline's record on that fold."""

OURS = ("untuned", "tuned", "tuned-small", "tuned-noise")

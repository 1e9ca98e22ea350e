"""Lazy predictions for a Dask DataFrame."""

import uuid
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from distributed import get_client, warn

from treeforge.data.source import bind
from treeforge.explain.checking import warn_if_broken
from treeforge.model.fitted import Model, model_of
from treeforge.predict.predictor import predict_source, predictor_of


def predict(model: Any, frame: Any) -> Any:
    """The class or the value for each row of a Dask DataFrame, lazily.

    Parameters
    ----------
    model : fitted estimator
        Any that is made of treeforge's trees, however it was fitted.
    frame : dask.dataframe.DataFrame
        It needs the columns of the fit, and may have others.

    Returns
    -------
    dask.dataframe.Series
        Named "prediction", with the index of `frame`. For several outputs it is a frame.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from treeforge import DecisionTreeClassifier
    >>> frame = dd.from_dict({"x": [1, 5]}, npartitions=1)
    >>> model = DecisionTreeClassifier().fit(frame.compute(), ["low", "high"])
    >>> predict(model, frame).compute().tolist()
    ['low', 'high']
    """
    return _map(_predictions, model_of(model), frame)


def predict_proba(model: Any, frame: Any) -> Any:
    """Each class's probability for each row of a Dask DataFrame, lazily.

    Parameters
    ----------
    model : fitted classifier
        Any that is made of treeforge's trees, however it was fitted.
    frame : dask.dataframe.DataFrame
        It needs the columns of the fit, and may have others.

    Returns
    -------
    dask.dataframe.DataFrame
        A column for each class or, for several outputs, for each (output, class).

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> from treeforge import DecisionTreeClassifier
    >>> frame = dd.from_dict({"x": [1, 5]}, npartitions=1)
    >>> model = DecisionTreeClassifier().fit(frame.compute(), ["low", "high"])
    >>> predict_proba(model, frame)["high"].compute().tolist()
    [0.0, 1.0]
    """
    model = model_of(model)
    if model.classes is None:
        raise ValueError("predict_proba needs a classifier, but this model is a regressor.")
    return _map(_probabilities, model, frame)


def share(model: Any, client: Any) -> Any:
    """A future of `model`, which each worker fetches once.

    It is the result of a task, since scattered data would be lost with its worker.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_Parcel(model), key=f"model-{uuid.uuid4().hex}")


class _Parcel:
    """Keeps Dask from taking the model apart in search of its own collections."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self) -> Model:
        return self._model


def _map(score: Callable[[pd.DataFrame, Model], Any], model: Model, frame: Any) -> Any:
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(f"Expected a Dask DataFrame, not {type(frame).__name__}.")
    bind(model.schema, frame._meta)  # an absent column raises now
    names = list(model.schema.names)
    if model.schema.named and set(names).issubset(frame.columns):
        frame = frame[names]  # so that Parquet readers skip the others
    try:
        shared = delayed(share(model, get_client()))
    except ValueError:  # no cluster: Dask's own threads
        shared = delayed(_Parcel(model), name="model")()
    meta = score(frame._meta, model)
    return dd.map_partitions(score, frame, shared, meta=meta, enforce_metadata=False)


def _checked(predict: Callable[..., Any], part: pd.DataFrame, model: Model) -> Any:
    source = bind(model.schema, part)
    found = predict(source, n_jobs=1)  # Dask already runs a task on each of a worker's threads
    warn_if_broken(model, source, warn=warn)  # Dask's `warn` reaches the client
    return found


def _answers(part: pd.DataFrame, model: Model) -> Any:
    if not len(part):  # its dtypes may be anything
        return np.empty((0, model.width))
    return _checked(predictor_of(model).answers, part, model)


def _predictions(part: pd.DataFrame, model: Model) -> Any:
    if len(part):
        values = _checked(partial(predict_source, model), part, model)
    else:
        values = model.decide(_answers(part, model))
    if model.n_outputs > 1:
        names = [f"prediction_{output}" for output in range(model.n_outputs)]
        return pd.DataFrame(values, part.index, names)
    # Labels decide the dtype, so that every partition has the same.
    dtype = None if model.classes is None else pd.Series(model.classes[0]).dtype
    return pd.Series(values, part.index, dtype, "prediction")


def _probabilities(part: pd.DataFrame, model: Model) -> pd.DataFrame:
    classes = model.classes or ()
    pairs = [(output, label) for output, labels in enumerate(classes) for label in labels]
    columns = pd.Index(classes[0]) if model.n_outputs == 1 else pd.MultiIndex.from_tuples(pairs)
    return pd.DataFrame(_answers(part, model), part.index, columns, copy=False)

"""A bag of estimators that treeforge cannot grow itself: each is fitted and asked on its own."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from treeforge.data.containers import as_array, is_frame, is_sparse, open_table
from treeforge.data.names import match_columns
from treeforge.data.schema import Schema
from treeforge.learn.out_of_bag import OutOfBag
from treeforge.learn.sampling import Sampling
from treeforge.learn.training import Training
from treeforge.model.decisions import Classes
from treeforge.progress import Progress, Verbose
from treeforge.threads import ordered_map, thread_count

_SECONDS_WORTH_PROCESSES = 5.0
_ROWS_WORTH_THREADS = 5000


def as_indexable(X: Any) -> Any:
    """`X` in a form whose rows and columns can be picked. Frames stay as they are."""
    if is_frame(X):
        return X
    if is_sparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    table = open_table(X)
    if table.names is None:
        return as_array(X, "X")
    import pandas as pd

    columns = map(table.column, range(len(table.names)))
    # As lists, cells get the types that pandas gives to records: None among numbers is NaN.
    typed = (c.tolist() if getattr(c, "dtype", None) == "O" else c for c in columns)
    return pd.DataFrame(dict(zip(table.names, typed, strict=True)))


def _columns(X: Any, positions: Any) -> Any:
    is_all = np.array_equal(positions, np.arange(X.shape[1]))
    return X if is_all else _safe_indexing(X, positions, axis=1)


def _member_rows(template: Any, sampling: Sampling, number: int) -> tuple[NDArray[Any], Any]:
    """The rows for one member, and their weights if it takes any.

    Rows that it did not draw stay out, since a weight of 0 does not hide them from every learner.
    """
    if has_fit_parameter(template, "sample_weight"):
        weights = sampling.counts(number) * (1.0 if sampling.factors is None else sampling.factors)
        return weights.nonzero()[0], weights[weights > 0]
    if sampling.given_weights is not None and (
        sampling.n_draws is None or sampling.groups is not None
    ):
        raise ValueError(
            f"{type(template).__name__} takes no sample_weight, so the weights can only act as "
            "chances of being drawn: set bootstrap=True or max_samples, and pass no groups."
        )
    return sampling.drawn(number), None


def member_features(template: Any, sampling: Sampling, number: int, X: Any) -> NDArray[np.int32]:
    """The columns for one member. A frame gets each once, as its names must stay unique."""
    if hasattr(template, "__sklearn_tags__") and get_tags(template).input_tags.pairwise:
        return _member_rows(template, sampling, number)[0]  # X has a column for each row
    features = sampling.drawn_features(number, X.shape[1])
    return np.unique(features) if is_frame(X) else features


def member_targets(template: Any, training: Training) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The members' y, and what it calls each class. As in scikit-learn, others' get class codes."""
    y = training.y[:, 0] if training.y.shape[1] == 1 else training.y
    if training.classes is None:
        return y, None
    (classes,) = training.classes
    labels = classes if hasattr(template, "tree_parameters") else np.arange(len(classes))
    return labels[y], labels


def _fit_member(template: Any, sampling: Sampling, number: int, X: Any, y: Any) -> Any:
    member, X = clone(template), _columns(X, member_features(template, sampling, number, X))
    names = sorted(name for name in member.get_params() if name.split("__")[-1] == "random_state")
    member.set_params(**{name: sampling.member_seed(number) + k for k, name in enumerate(names)})
    rows, weights = _member_rows(template, sampling, number)
    keywords = {} if weights is None else {"sample_weight": weights}
    is_all = np.array_equal(rows, np.arange(len(y)))
    X, drawn = (X, y) if is_all else (_safe_indexing(X, rows), y[rows])
    try:
        member.fit(X, drawn, **keywords)
    except ValueError:
        if y.dtype.kind != "i" or np.ptp(drawn) > 0 or np.ptp(y) == 0:
            raise
        from sklearn.dummy import DummyClassifier

        return DummyClassifier().fit(X, drawn)  # it drew one class, which many learners refuse
    return member


def fit_members(
    template: Any, sampling: Sampling, numbers: range, X: Any, y: Any, n_jobs: Any, verbose: Verbose
) -> list[Any]:
    """Fit clones of `template`. They run in processes: some learners share a random state."""
    members: list[Any] = []
    with Progress(len(numbers), "estimators", verbose) as progress:
        n_workers = thread_count(n_jobs)
        if n_jobs is None and numbers:
            began = time.perf_counter()
            members.append(_fit_member(template, sampling, numbers[0], X, y))
            progress.advance(1)
            numbers = numbers[1:]
            if (time.perf_counter() - began) * len(numbers) < _SECONDS_WORTH_PROCESSES:
                n_workers = 1
        tasks = (delayed(_fit_member)(template, sampling, number, X, y) for number in numbers)
        for member in Parallel(n_workers, return_as="generator")(tasks):
            members.append(member)
            progress.advance(1)
    return members


@dataclass(eq=False)
class ForeignBag:
    """Fitted members, and the columns that each reads."""

    schema: Schema
    members: list[Any]
    features: list[NDArray[np.int32]]
    labels: NDArray[Any] | None
    """What the members call each class; None in regression."""
    hard_voting: bool
    classes: Classes | None = None
    n_outputs: int = 1
    positive_class: int | None = 1

    def _places(self, labels: Any) -> list[int]:
        place_of = {label: place for place, label in enumerate(np.asarray(self.labels).tolist())}
        return [place_of[label] for label in np.asarray(labels).tolist()]

    def predictions(self, member: Any, X: Any) -> NDArray[np.float64]:
        """A member's numbers, probabilities or votes, with a column for each output or class."""
        if self.labels is None:
            return np.asarray(member.predict(X), np.float64).reshape(X.shape[0], -1)
        shares = np.zeros((X.shape[0], len(self.labels)))
        if self.hard_voting or not hasattr(member, "predict_proba"):
            shares[np.arange(len(shares)), self._places(member.predict(X))] = 1.0
        else:
            shares[:, self._places(member.classes_)] = member.predict_proba(X)
        return shares

    def margins(self, X: Any, owner: Any) -> NDArray[np.float64]:
        """The mean `decision_function` of the members that drew every class."""
        n_classes = len(np.asarray(self.labels))
        is_whole = [len(member.classes_) == n_classes for member in self.members]
        if not any(is_whole):
            raise ValueError(
                "No member drew a row of every class, so the decision functions cannot be "
                "averaged. Use predict_proba."
            )
        members, features = (
            list(compress(each, is_whole)) for each in (self.members, self.features)
        )
        whole = replace(self, members=members, features=features)
        return whole.mean(lambda member, rows: member.decision_function(rows), X, owner)

    def mean(self, ask: Callable[[Any, Any], Any], X: Any, owner: Any) -> NDArray[np.float64]:
        """The mean of `ask(member, its columns of X)`."""
        X = as_indexable(X)
        positions = match_columns(self.schema, open_table(X), type(owner).__name__)
        X = X if positions is None else _columns(X, positions)
        n_threads = thread_count(owner.n_jobs) if X.shape[0] >= _ROWS_WORTH_THREADS else 1
        pairs = list(zip(self.members, self.features, strict=True))
        parts: Iterator[Any] = ordered_map(
            lambda pair: ask(pair[0], _columns(X, pair[1])), pairs, n_threads
        )
        return np.divide(sum(parts), len(pairs))

    def out_of_bag(
        self, training: Training, sampling: Sampling, X: Any, threshold: float | None
    ) -> OutOfBag:
        """Ask each member about the rows that it never drew."""
        width = sum(training.n_classes)
        bag = OutOfBag(training, width, sampling.sample_weight, threshold, self.positive_class)
        for number, (member, features) in enumerate(zip(self.members, self.features, strict=True)):
            rows = sampling.left_out(number)
            if len(rows):
                bag.totals[rows] += self.predictions(
                    member, _columns(_safe_indexing(X, rows), features)
                )
                bag.votes[rows] += 1
            bag.rescore(rows)
        return bag

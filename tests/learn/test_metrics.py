"""Every way to name a metric, against scikit-learn's own scoring of a fitted model."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from treeforge.learn.metrics import Metric

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(200, 2)), RANDOM.random(200)
AMOUNTS = X[:, 0] + RANDOM.normal(size=200)
CODES = (AMOUNTS > 0.8).astype(np.int32)
SHARES = LogisticRegression().fit(X, CODES).predict_proba(X)
WORDS = np.array(["no", "yes"], object)


def judged(scoring, labels=WORDS, **options):
    return Metric(scoring, (np.asarray(labels),))(CODES[:, None], SHARES, **options)


@pytest.mark.parametrize("labels", [[0, 1], [1, 2], [-1, 1], [False, True]], ids=str)
@pytest.mark.parametrize(
    "name", ["accuracy", "f1", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"]
)
def test_names_and_scorers_agree_with_scikit_learn(name, labels):
    y, scorer = np.array(labels)[CODES], metrics.get_scorer(name)
    expected = scorer(LogisticRegression().fit(X, y), X, y, sample_weight=WEIGHTS)
    for scoring in name, scorer:
        assert judged(scoring, labels, weights=WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["r2", "neg_mean_absolute_error"])
def test_regression(name):
    model = LinearRegression().fit(X, AMOUNTS)
    found = Metric(name, None)(AMOUNTS[:, None], model.predict(X)[:, None])
    assert found == pytest.approx(metrics.get_scorer(name)(model, X, AMOUNTS))


def test_a_metric_of_probabilities_gets_them():
    def gini(truth, predicted):
        return 2 * metrics.roc_auc_score(truth, predicted) - 1

    area = metrics.roc_auc_score(CODES, SHARES[:, 1])
    assert judged(metrics.roc_auc_score) == area
    assert judged(gini) == 2 * area - 1
    assert judged(lambda y_true, y_proba: y_proba.sum()) == pytest.approx(SHARES[:, 1].sum())
    for function in metrics.log_loss, metrics.brier_score_loss, metrics.average_precision_score:
        assert judged(function) == pytest.approx(function(CODES, SHARES[:, 1]))
    of_first = partial(metrics.average_precision_score, pos_label="no")
    assert judged(of_first) == metrics.average_precision_score(1 - CODES, SHARES[:, 0])


def test_a_metric_sees_real_labels():
    predicted = SHARES.argmax(axis=1)
    assert judged(metrics.f1_score, [1, 2]) == metrics.f1_score(CODES + 1, predicted + 1)
    assert judged(metrics.f1_score) == judged("f1") == metrics.f1_score(CODES, predicted)
    assert judged(lambda truth, found: (found == "yes").sum()) == predicted.sum()
    assert judged("recall", decision_threshold=0.1) == (SHARES[CODES == 1, 1] >= 0.1).mean()


@pytest.mark.parametrize(
    ("scoring", "judges_labels", "greater_is_better"),
    [
        (None, True, True),
        ("f1", True, True),
        ("neg_log_loss", False, True),
        (metrics.log_loss, False, False),
        (metrics.matthews_corrcoef, True, True),
        (lambda truth, found: np.mean(truth != found), True, False),
        (lambda model, X, y: model.predict_proba(X).max(), False, True),
    ],
)
def test_what_a_metric_is_like(scoring, judges_labels, greater_is_better):
    metric = Metric(scoring, (WORDS,))
    assert (metric.judges_labels, metric.greater_is_better) == (judges_labels, greater_is_better)


def test_rows_without_a_prediction_are_left_out():
    shares = np.where(CODES[:, None] == 1, np.nan, SHARES)
    expected = np.log(SHARES[CODES == 0, 0]).mean()
    assert Metric("neg_log_loss", (WORDS,))(CODES[:, None], shares) == pytest.approx(expected)


def test_refusals():
    with pytest.raises(ValueError, match="'auc' is not a scorer's name"):
        judged("auc")
    with pytest.raises(ValueError, match="takes no sample_weight"):
        judged(lambda truth, found: 0.0, weights=WEIGHTS)

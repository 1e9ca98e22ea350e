"""Every way to name a metric, against scikit-learn's own scoring of a fitted model."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from treeforge.learn.metrics import Metric
from treeforge.model.decisions import positive_class

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(200, 2)), RANDOM.random(200)
AMOUNTS = X[:, 0] + RANDOM.normal(size=200)
CODES = (AMOUNTS > 0.8).astype(np.int32)
SHARES = LogisticRegression().fit(X, CODES).predict_proba(X)
WORDS = np.array(["no", "yes"], object)


def judged(scoring, labels=WORDS, pos_label=None, **options):
    classes = (np.asarray(labels),)
    metric = Metric(scoring, classes, positive_class(pos_label, classes, CODES))
    return metric(CODES[:, None], SHARES, **options)


@pytest.mark.parametrize("labels", [[0, 1], [1, 2], [-1, 1], [False, True]], ids=str)
@pytest.mark.parametrize(
    "name", ["accuracy", "f1", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"]
)
def test_names_and_scorers_agree_with_scikit_learn(name, labels):
    y, scorer = np.array(labels)[CODES], metrics.get_scorer(name)
    expected = scorer(LogisticRegression().fit(X, y), X, y, sample_weight=WEIGHTS)
    for scoring in name, scorer:
        assert judged(scoring, labels, weights=WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["r2", "neg_mean_absolute_error", "neg_root_mean_squared_error"])
def test_regression(name):
    model = LinearRegression().fit(X, AMOUNTS)
    found = Metric(name, None)(AMOUNTS[:, None], model.predict(X)[:, None], WEIGHTS)
    expected = metrics.get_scorer(name)(model, X, AMOUNTS, sample_weight=WEIGHTS)
    assert found == pytest.approx(expected)


def test_a_metric_of_probabilities_gets_them():
    def gini(truth, y_score):
        return 2 * metrics.roc_auc_score(truth, y_score) - 1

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
    assert judged(lambda truth, y_pred: (y_pred == "yes").sum()) == predicted.sum()
    assert judged("recall", decision_threshold=0.1) == (SHARES[CODES == 1, 1] >= 0.1).mean()


@pytest.mark.parametrize(
    ("scoring", "judges_labels", "greater_is_better"),
    [
        (None, True, True),
        ("f1", True, True),
        ("neg_log_loss", False, True),
        (metrics.log_loss, False, False),
        (metrics.matthews_corrcoef, True, True),
        (lambda truth, y_pred: np.mean(truth != y_pred), True, False),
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


@pytest.mark.parametrize("name", ["f1", "precision", "recall", "jaccard", "average_precision"])
def test_a_metric_of_one_class_follows_the_positive_class(name):
    function = getattr(metrics, f"{name}_score")
    found = SHARES[:, 0] if name == "average_precision" else SHARES[:, 0] >= 0.8
    expected = function(CODES == 0, found, sample_weight=WEIGHTS)
    for scoring in name, function, metrics.get_scorer(name):
        score = judged(scoring, pos_label="no", weights=WEIGHTS, decision_threshold=0.8)
        assert score == pytest.approx(expected)
        assert Metric(scoring, (WORDS,), 0).title.endswith(" of 'no'")
        with pytest.raises(ValueError, match="pos_label"):
            Metric(scoring, (WORDS,), None)


@pytest.mark.parametrize(
    "scoring", ["roc_auc", "f1_macro", metrics.roc_auc_score, metrics.brier_score_loss]
)
def test_other_metrics_do_not_depend_on_it(scoring):
    found = {Metric(scoring, (WORDS,), at)(CODES[:, None], SHARES) for at in (None, 0, 1)}
    assert len(found) == 1


def test_only_the_signature_tells_what_a_function_gets():
    alias = metrics.roc_auc_score
    for function in lambda t, p: metrics.roc_auc_score(t, p), lambda t, p: alias(t, p):
        with pytest.raises(ValueError, match="y_pred for labels, or y_score"):
            judged(function)
    assert judged(lambda t, y_score: alias(t, y_score)) == alias(CODES, SHARES[:, 1])


@pytest.mark.parametrize("read", [lambda X: X[:, 0], lambda X: X.cost, np.asarray, list])
def test_a_scorer_cannot_read_the_table(read):
    with pytest.raises(TypeError, match="only pass X on"):
        judged(lambda estimator, X, y: np.sum(read(X)))


@pytest.mark.parametrize(
    ("scoring", "is_one_sided"),
    [
        *((name, True) for name in ("recall", "precision", "neg_negative_likelihood_ratio")),
        (partial(metrics.recall_score, pos_label="no"), True),
        *((name, False) for name in ("f1", "accuracy", "recall_macro", "matthews_corrcoef")),
        (lambda y, y_pred: np.where(y == "yes", 99 * (y_pred != y), y_pred != y).sum(), False),
    ],
)
def test_metrics_that_no_threshold_serves(scoring, is_one_sided):
    assert Metric(scoring, (WORDS,)).ignores_some_errors == is_one_sided


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_a_function_may_require_its_weights(weights):
    def hits(y, y_pred, sample_weight):
        return sample_weight[y == y_pred].sum() / sample_weight.sum()

    assert judged(hits, weights=weights) == pytest.approx(judged("accuracy", weights=weights))
    assert Metric(hits, (WORDS,)).greater_is_better


def test_refusals():
    with pytest.raises(ValueError, match="'auc' is not a scorer's name"):
        judged("auc")
    with pytest.raises(ValueError, match="takes no sample_weight"):
        judged(lambda truth, y_pred: 0.0, weights=WEIGHTS)

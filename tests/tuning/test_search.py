"""What the search achieves, and what it respects."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

from tests.tuning.tables import labels, mixed, numbers
from treeforge import (
    RandomForestClassifier,
    RandomForestRegressor,
    TunedForestClassifier,
    TunedForestRegressor,
)
from treeforge.learn.tuning import grid, judging, problem

BOTH = pytest.mark.parametrize("tuned", [TunedForestClassifier, TunedForestRegressor])


def table_for(tuned, n_rows, seed=0):
    return (labels if tuned is TunedForestClassifier else numbers)(n_rows, seed)[:2]


def values(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def loss(model, X, y):
    return np.mean(np.square(values(model, X) - (y == "yes" if y.dtype.kind == "U" else y)))


def test_probabilities_are_calibrated_and_nearer_the_truth_than_a_plain_forests():
    (X, y, _), (new, new_y, chance) = labels(2000), labels(20_000, seed=1)
    model, plain = TunedForestClassifier().fit(X, y), RandomForestClassifier().fit(X, y)
    found = values(model, new)
    assert np.mean((found - chance) ** 2) < 0.6 * np.mean((values(plain, new) - chance) ** 2)
    tenths = np.argsort(found).reshape(10, -1)
    assert np.abs(found[tenths].mean(axis=1) - chance[tenths].mean(axis=1)).mean() < 0.04
    assert model.oob_loss_ == pytest.approx(loss(model, new, new_y), rel=0.09)
    assert model.oob_score_ == pytest.approx(model.score(new, new_y), abs=0.03)


def test_residual_forests_help_and_are_judged_fairly():
    (X, y), new = numbers(2000), numbers(10_000, seed=1)
    model, alone = (TunedForestRegressor(max_forests=k, additive=0).fit(X, y) for k in (4, 1))
    assert model.best_params_["max_forests"] > 1 == alone.best_params_["max_forests"]
    assert loss(model, *new) < 0.9 * loss(alone, *new)
    assert loss(model, *new) < 0.9 * loss(RandomForestRegressor().fit(X, y), *new)
    assert model.oob_loss_ == pytest.approx(loss(model, *new), rel=0.2)  # x1² has long tails
    assert model.oob_score_ == pytest.approx(1 - model.oob_loss_ / y.var())


def test_noise_is_not_claimed_as_signal():
    X, _ = mixed(300)
    noise = np.random.default_rng(0).normal(size=(6, 300))
    scores = [TunedForestRegressor().fit(X, y).oob_score_ for y in noise]
    assert np.mean(scores) < 0
    assert max(scores) < 0.02
    areas = [TunedForestClassifier(scoring="roc_auc").fit(X, y > 0).oob_score_ for y in noise]
    assert np.mean(areas) < 0.54


@BOTH
def test_threads_and_batches_do_not_change_the_bits(tuned, monkeypatch):
    X, y = table_for(tuned, 700)
    first = tuned(n_jobs=1).fit(X, y)
    monkeypatch.setattr(problem, "_BATCH_CELLS", 1)
    monkeypatch.setattr(grid, "_TASK_ROWS", 100)
    monkeypatch.setattr(grid, "_PIECE_CELLS", 300)
    second = tuned(n_jobs=3).fit(X, y)
    assert_array_equal(values(first, X), values(second, X))
    assert first.oob_loss_ == second.oob_loss_
    assert first.tuning_results_.equals(second.tuning_results_)
    assert (values(first, X) != values(tuned(random_state=1).fit(X, y), X)).any()


@BOTH
@pytest.mark.parametrize("max_nodes", [1, 3, 40, 700, 6000])
def test_max_nodes_is_kept_and_used(tuned, max_nodes):
    model = tuned(max_nodes=max_nodes).fit(*table_for(tuned, 500))
    results, nodes = model.tuning_results_, model.model_.forest.node_count
    assert min(max_nodes / 3, 1000) <= nodes <= max_nodes
    forests = model.model_.forest.select(0, model.best_params_["n_estimators"])
    assert results["nodes"][results["chosen"]].sum() == forests.node_count


@BOTH
@pytest.mark.parametrize(("n_trees", "max_nodes"), [(1, None), (37, None), (37, 900), (37, 37)])
def test_the_number_of_trees_is_respected(tuned, n_trees, max_nodes):
    model = tuned(n_estimators=n_trees, max_nodes=max_nodes).fit(*table_for(tuned, 400))
    assert len(model) == model.best_params_["n_estimators"] == n_trees
    assert model.model_.forest.node_count <= (max_nodes or np.inf)


@BOTH
def test_set_parameters_are_respected(tuned):
    given = {"max_features": 3, "splitter": "best", "categorical_split": "one_vs_rest"}
    given |= {"missing": "random", "min_samples_leaf": 3, "min_samples_split": 11, "shrinkage": 2.5}
    model = tuned(max_depth=4, **given).fit(*table_for(tuned, 400))
    assert given.items() <= model.best_params_.items()
    assert model.tuning_results_[list(given)].drop_duplicates().to_dict("records") == [given]
    for tree in (member.tree_ for member in model):
        assert tree.max_depth <= 4
        assert tree.n_node_samples.min() >= 3
        assert tree.n_node_samples[~tree.is_leaf].min() >= 11


@BOTH
@pytest.mark.parametrize("shrinkage", ["tune", 10])
def test_monotony_survives_shrinkage_and_residual_forests(tuned, shrinkage):
    X, y = table_for(tuned, 600)
    model = tuned(monotonic_cst={"x0": 1, "x3": -1}, shrinkage=shrinkage).fit(X, y)
    assert model.best_params_.get("max_forests", 2) > 1
    rows = X.iloc[np.arange(40).repeat(60)]
    for name, sign in (("x0", 1), ("x3", -1)):
        curves = values(model, rows.assign(**{name: np.tile(np.linspace(-3, 3, 60), 40)}))
        assert (sign * np.diff(curves.reshape(40, 60)) >= -1e-12).all()


def test_a_metric_of_labels_chooses_the_threshold():
    (X, y, _), (new, new_y, _) = labels(3000, offset=3), labels(10_000, 1, offset=3)
    model = TunedForestClassifier(scoring="balanced_accuracy").fit(X, y)
    assert 0.03 < model.decision_threshold_ < 0.25
    assert_array_equal(model.predict(new) == "yes", values(model, new) >= model.decision_threshold_)
    score = metrics.balanced_accuracy_score(new_y, model.predict(new))
    assert model.oob_score_ == pytest.approx(score, abs=0.04)
    model.decision_threshold = 0.5
    assert metrics.balanced_accuracy_score(new_y, model.predict(new)) < score - 0.1


def test_a_set_threshold_is_kept_and_scored():
    X, y, _ = labels(300)
    model = TunedForestClassifier(scoring="recall", decision_threshold=0.0).fit(X, y)
    assert (model.decision_threshold_, model.oob_score_) == (0.0, 1.0)


def test_the_metric_makes_the_choice():
    X, y = numbers(300)

    def flatness_score(y_true, y_pred):
        return -np.std(y_pred)

    model = TunedForestRegressor(scoring=flatness_score).fit(X, y)
    results = model.tuning_results_
    assert results["score"][results["chosen"]].tolist() == [results["score"].max()]
    assert model.predict(X).std() < 0.5 * y.std()


def test_candidates_that_a_metric_refuses_are_passed_over():
    X, signal = mixed(400)
    counts = np.random.default_rng(0).poisson(np.maximum(signal, 0) * 5)
    model = TunedForestRegressor(scoring="neg_mean_poisson_deviance").fit(X, counts)
    assert np.isfinite(model.oob_score_)
    assert model.predict(X).min() > 0


@BOTH
def test_rows_without_weight_do_not_count(tuned):
    (X, y), new = table_for(tuned, 1200), table_for(tuned, 2000, seed=1)
    is_wrong = np.arange(1200) % 2 == 0
    y = np.where(is_wrong, np.roll(y, 1), y)
    model = tuned().fit(X, y, sample_weight=np.where(is_wrong, 0, 1e-6))
    clean = tuned().fit(X[~is_wrong], y[~is_wrong])
    assert loss(model, *new) == pytest.approx(loss(clean, *new), rel=0.3)
    assert model.oob_loss_ == pytest.approx(clean.oob_loss_, rel=0.3)


@pytest.mark.parametrize("weighted", [False, True])
def test_groups_keep_repeated_rows_from_flattering(weighted):
    X, _ = mixed(100)
    groups = np.arange(100).repeat(6)
    X = X.iloc[groups].assign(visit=np.arange(600) % 6)
    y = np.random.default_rng(0).normal(size=100)[groups]
    weights = np.tile([0, 1, 2, 3, 4, 5], 100) if weighted else None
    assert TunedForestRegressor().fit(X, y, weights).oob_score_ > 0.8
    assert TunedForestRegressor().fit(X, y, weights, groups=groups).oob_score_ < 0.05


@pytest.mark.parametrize("n_groups", [1, 2, 5])
def test_few_groups_still_learn(n_groups):
    X, y = numbers(400)
    model = TunedForestRegressor().fit(X, y, groups=np.arange(400) % n_groups)
    assert model.score(*numbers(500, seed=1)) > (0.75 if n_groups > 1 else 0.5)
    assert np.isnan(model.oob_score_) == (n_groups == 1)


def test_validation_rows_judge_in_place_of_out_of_bag_ones():
    X, y = numbers(1200)
    X["position"] = np.arange(1200)
    y += 3 * np.random.default_rng(0).normal(size=60).repeat(20)
    later = X[800:], y[800:]
    flattered = TunedForestRegressor().fit(X[:800], y[:800])
    model = TunedForestRegressor().fit(X[:800], y[:800], validation=later)
    assert flattered.oob_loss_ < 0.6 * loss(flattered, *later)
    assert loss(model, *later) <= model.oob_loss_ < 1.15 * loss(model, *later)
    assert loss(model, *later) < loss(flattered, *later)
    assert not hasattr(model, "oob_prediction_")


@BOTH
@pytest.mark.parametrize("n_rows", [1, 2, 7, 19, 20, 33])
def test_tiny_tables(tuned, n_rows):
    X, y = np.arange(n_rows)[:, None], (np.arange(n_rows) >= n_rows / 2).astype(int)
    model = tuned().fit(X, y)
    assert_array_equal(model.predict(X[[0, -1]]).round(), y[[0, -1]])
    assert model.tuning_results_["chosen"].sum() == 1


@BOTH
def test_constant_targets_and_features(tuned):
    X, y = table_for(tuned, 150)
    assert (tuned().fit(X, np.full(150, 3)).predict(X) == 3).all()
    assert np.ptp(values(tuned().fit(np.ones((150, 2)), y), np.eye(2))) == 0


@pytest.mark.parametrize("scoring", [None, "roc_auc", "f1", "neg_log_loss"])
def test_a_class_of_two_rows(scoring):
    X, signal = mixed(200)
    model = TunedForestClassifier(scoring=scoring).fit(X, signal >= np.sort(signal)[-2])
    assert np.isfinite(model.oob_score_)
    assert 0 < values(model, X).mean() < 0.03


def test_many_classes():
    generator = np.random.default_rng(0)
    y = np.arange(600) % 60
    X = generator.normal(size=(60, 6))[y] + generator.normal(0, 0.3, (600, 6))
    model = TunedForestClassifier(shrinkage=1).fit(X, y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.oob_score_ > 0.85


def test_several_outputs():
    X, y = numbers(300)
    Y = np.column_stack([y, X["x3"]])
    regressor = TunedForestRegressor().fit(X, Y)
    assert regressor.oob_prediction_.shape == (300, 2)
    assert regressor.oob_score_ > 0.6
    classifier = TunedForestClassifier().fit(X, np.column_stack([y > 100, X["x3"] > 0]))
    assert classifier.oob_decision_function_.shape == (300, 2, 2)
    assert classifier.oob_score_ > 0.7


def test_a_large_sparse_table_is_judged_on_a_sample(monkeypatch):
    monkeypatch.setattr(judging, "_TARGET_CELLS", 300)
    X, y = numbers(1000)
    X = X[["x0", "x1", "x3"]].clip(lower=-0.5).to_numpy() + 0.5
    model = TunedForestRegressor().fit(sparse.csr_array(X), y)
    assert model.oob_loss_ == pytest.approx(TunedForestRegressor().fit(X, y).oob_loss_, rel=0.05)
    assert np.isfinite(model.oob_prediction_).sum() == 1000


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"max_nodes": 0}, {}, "'max_nodes' parameter"),
        ({"shrinkage": -1}, {}, "'shrinkage' parameter"),
        ({"scoring": "best"}, {}, "'scoring' parameter"),
        ({"categorical_split": "multiway"}, {}, "'categorical_split' parameter"),
        ({"max_nodes": 5, "n_estimators": 6}, {}, "cannot hold n_estimators=6"),
        ({"max_nodes": 5, "min_samples_split": 2}, {}, "max_nodes=5 is too few"),
        ({"scoring": "accuracy"}, {}, "scoring=accuracy does not suit"),
        ({}, {"validation": 0.2}, r"validation must be \(X, y\)"),
        ({}, {"validation": (mixed(9)[0].drop(columns="x1"), np.ones(9))}, "(?s)validation.*x1"),
        ({"scoring": "neg_max_error"}, {"sample_weight": np.arange(60)}, "no sample_weight"),
    ],
)
def test_bad_settings_are_named(parameters, arguments, message):
    model = TunedForestRegressor(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(*numbers(60), **arguments)
    assert not hasattr(model, "best_params_")


def test_progress_is_shown_and_an_interrupt_keeps_the_earlier_fit(capsys, monkeypatch):
    X, y = numbers(150)
    model = TunedForestRegressor(verbose=True).fit(X, y)
    assert "trees" in capsys.readouterr().err
    before = model.predict(X)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(problem.Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y)
    assert_array_equal(model.predict(X), before)

"""CausalForest, against known effects and the formulas written out."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import treeforge
from treeforge import CausalForest, Scorer, explain, export
from treeforge.kernels.effects import Treatments, effect_gradients
from treeforge.kernels.split.data import Samples
from treeforge.learn.effects import Units, qini_of, slope_gradient, slope_of

pytestmark = pytest.mark.filterwarnings("error:Poor overlap")


def study(n_rows, seed=0):
    """Older people are likelier to be treated, and fare worse. Only those in towns gain, by 2."""
    rng = np.random.default_rng(seed)
    age, area = rng.random(n_rows), rng.choice(["town", "farm"], n_rows)
    X = pd.DataFrame({"area": area, "age": age, "noise": rng.random(n_rows)})
    X.loc[::7, "noise"] = np.nan
    treated, effect = rng.random(n_rows) < 0.2 + 0.6 * age, 2.0 * (area == "town")
    return X, effect * treated - 5 * age + rng.normal(size=n_rows), treated, effect


X, Y, TREATED, EFFECT = study(2000)


@pytest.fixture(scope="module")
def forest():
    return CausalForest(100).fit(X, Y, treatment=TREATED)


def test_it_finds_effects_that_a_plain_comparison_gets_wrong(forest):
    assert Y[TREATED].mean() - Y[~TREATED].mean() < 0.2
    new, _, _, effect = study(300, seed=1)
    assert np.abs(forest.predict(new) - effect).mean() < 0.2
    assert np.abs(forest.oob_prediction_ - EFFECT).mean() < 0.2
    assert np.abs(forest.propensity_ - (0.2 + 0.6 * X["age"])).mean() < 0.06
    for subset, truth in (None, 1), (X["area"] == "town", 2), (X["area"] == "farm", 0):
        found = forest.average_effect(subset)
        assert abs(found.effect - truth) < 3 * found.std < 0.3
        assert found.high - found.low == pytest.approx(2 * 1.96 * found.std, rel=0.01)


def test_a_dose_has_an_effect_for_each_unit():
    rng = np.random.default_rng(5)
    dose = 50 + 20 * X["age"] + rng.normal(0, 5 + 5 * X["age"])
    y = (dose - 60) * EFFECT / 10 - 5 * X["age"] + rng.normal(size=len(X))
    forest = CausalForest(100).fit(X, y, treatment=dose)
    assert np.abs(forest.predict(X) - EFFECT / 10).mean() < 0.02
    assert abs(forest.average_effect().effect - 0.1) < 3 * forest.average_effect().std < 0.015


def test_intervals_hold_the_truth_and_are_not_far_too_wide():
    new, _, _, effect = study(50, seed=99)
    by_row, averages = [], []
    for seed in range(30):
        X, y, treated, _ = study(600, seed)
        forest = CausalForest(100).fit(X, y, treatment=treated)
        found, std = forest.predict(new, return_std=True)
        by_row.append((found - effect) / std)
        averages.append((forest.average_effect().effect - 1) / forest.average_effect().std)
    assert np.mean(np.abs(by_row) < 1.96) > 0.9
    assert np.std(by_row) > 0.45
    assert 0.65 < np.sqrt(np.mean(np.square(averages))) < 1.35


def test_a_large_effect_is_no_harder_to_measure(forest):
    shifted = clone(forest).fit(X, Y + 1000 * TREATED, treatment=TREATED).average_effect()
    assert shifted.effect - 1000 == pytest.approx(forest.average_effect().effect, abs=0.05)
    assert shifted.std < 1.2 * forest.average_effect().std


def test_an_effect_that_is_the_same_for_all_shows_little_spread():
    forests = [
        CausalForest(100).fit(X, y + (1 - effect) * treated, treatment=treated)
        for X, y, treated, effect in (study(1000, seed) for seed in range(5))
    ]
    assert np.median([forest.predict(X).std() for forest in forests]) < 0.06


def test_copies_of_a_row_in_one_group_add_no_evidence(forest):
    rows = np.arange(2000).repeat(4)
    copies = clone(forest).fit(X.iloc[rows], Y[rows], groups=rows, treatment=TREATED[rows])
    assert copies.average_effect().std == pytest.approx(forest.average_effect().std, rel=0.25)
    stds = [model.predict(X[:200], return_std=True)[1].mean() for model in (copies, forest)]
    assert stds[0] > 0.8 * stds[1]


def test_weights_say_whose_average_it_is():
    weights = np.where(X["area"] == "town", 3.0, 1.0) * (np.arange(2000) >= 100)
    y = np.where(weights > 0, Y, 500.0 * TREATED)
    forest = CausalForest(100).fit(X, y, weights, treatment=TREATED)
    assert abs(forest.average_effect().effect - 1.5) < 3 * forest.average_effect().std < 0.25
    assert np.abs(forest.predict(X) - EFFECT).mean() < 0.2


def test_the_response_is_treatment_times_the_residual_of_a_weighted_regression():
    rng = np.random.default_rng(0)
    (outcome, weight), treatment = rng.random((2, 20)), rng.normal(size=50)
    rows, response = rng.permutation(50)[:20].astype(np.uint32), np.empty(20)
    samples = Samples(count=20, row=rows, weight=weight, target=outcome, response=response)
    effect_gradients(samples, Treatments(centred=treatment, min_arm_rows=1))
    own = treatment[rows]
    residual = outcome - np.polyval(np.polyfit(own, outcome, 1, w=weight**0.5), own)
    assert response == pytest.approx((own - np.average(own, weights=weight)) * residual)
    effect_gradients(samples, Treatments(centred=treatment, min_arm_rows=11))
    assert not response.any()


def test_the_gradient_of_the_slope_is_its_derivative():
    means = np.array([0.3, -0.2, 0.5, 0.7])
    expected = [(slope_of(means + step) - slope_of(means)) / 1e-7 for step in np.eye(4) * 1e-7]
    assert slope_gradient(means[None])[0] == pytest.approx(expected, rel=1e-5)


def test_a_qini_curve_by_hand():
    priorities, scores = np.array([1.0, 9, 5, 5]), np.array([-4.0, 8, 4, 0])
    qini = qini_of(priorities, scores, Units(4, None, None))
    points = qini.curve.loc[[0, 0.25, 0.5, 0.75, 1]]
    assert points["gain"].tolist() == pytest.approx([0, 2, 2.5, 3, 2])
    assert points["random"].tolist() == pytest.approx([0, 0.5, 1, 1.5, 2])
    assert qini.area == pytest.approx(np.trapezoid(points["gain"] - points["random"], dx=0.25))
    doubled = qini_of(priorities[:3], np.array([-4.0, 8, 2]), Units(3, np.array([1, 1, 2]), None))
    assert doubled.curve["gain"].tolist() == pytest.approx(qini.curve["gain"].tolist())


def test_the_qini_curve_tells_whether_the_ranking_helps(forest):
    new, y, treated, effect = study(2000, seed=1)
    qini = forest.qini_curve(new, y, treatment=treated)
    assert abs(qini.area - 0.25) < 3 * qini.std < 0.06
    useless = forest.qini_curve(new, y + (1 - effect) * treated, treatment=treated)
    assert abs(useless.area) < 3 * useless.std
    with pytest.raises(ValueError, match="rows of the fit"):
        forest.qini_curve(X, Y, treatment=TREATED)


def test_poor_overlap_is_reported_with_its_rows(forest):
    assert not forest.poor_overlap_.any()
    treated = TREATED & (X["age"] > 0.3)
    with pytest.warns(UserWarning, match=r"Poor overlap in \d+ of 2,000 rows \(positions \d"):
        lopsided = clone(forest).fit(X, Y + EFFECT * (1.0 * treated - TREATED), treatment=treated)
    assert lopsided.poor_overlap_[X["age"] < 0.27].all()
    assert not lopsided.poor_overlap_[X["age"] > 0.35].any()
    assert np.isfinite(lopsided.predict(X, return_std=True)).all()
    with pytest.warns(UserWarning, match="Leave them out"):
        lopsided.average_effect()
    rest = lopsided.average_effect(~lopsided.poor_overlap_)
    assert abs(rest.effect - 1) < 3 * rest.std


def test_a_rare_treatment_is_not_poor_overlap_in_an_experiment():
    treated = np.random.default_rng(5).random(2000) < 0.04
    forest = CausalForest(100).fit(X, Y + EFFECT * (1.0 * treated - TREATED), treatment=treated)
    assert np.abs(forest.predict(X) - EFFECT).mean() < 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": None}, "Pass each row's treatment"),
        ({"treatment": "treated"}, "Pass each row's treatment"),
        ({"treatment": np.ones(2000)}, "treatment is 1 in every row"),
        ({"sample_weight": ~TREATED}, "treatment is 0 in every row that has weight"),
        ({"treatment": TREATED[1:]}, r"shape \(1999,\), but X has 2000"),
        ({"treatment": np.where(TREATED, 1, np.nan)}, "treatment contains NaN"),
        ({"treatment": np.where(TREATED, "new", "old")}, "Say which rows were treated"),
        ({"treatment": pd.Categorical(np.arange(2000) % 3)}, "over two arms"),
        ({"X": X.assign(treated=TREATED)}, "X determine the treatment"),
        ({"treatment": TREATED * 1e200}, "magnitude in treatment"),
        ({"y": np.c_[Y, Y]}, "one outcome"),
        ({"groups": np.arange(2000) % 3}, "at least 4 groups"),
    ],
)
def test_bad_input_is_named_and_leaves_no_fit(change, message):
    forest = CausalForest(10)
    with pytest.raises(ValueError, match=message):
        forest.fit(**{"X": X, "y": Y, "treatment": TREATED} | change)
    assert not hasattr(forest, "model_")


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (np.arange(2000) % 2, "True or False"),
        (TREATED[1:], "True or False"),
        (TREATED, "two treatments"),
        (np.zeros(2000, bool), "two treatments"),
    ],
)
def test_a_subset_that_has_no_average_is_refused(forest, subset, message):
    with pytest.raises(ValueError, match=message):
        forest.average_effect(subset)


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n_rows", [4, 5, 9, 40])
@pytest.mark.parametrize("scale", [0, 1e-40, 1e40])
def test_tiny_tables_and_extreme_outcomes_give_numbers(n_rows, scale):
    forest = CausalForest(4).fit(X[:n_rows], Y[:n_rows] * scale, treatment=np.arange(n_rows) % 2)
    assert np.isfinite(forest.predict(X, return_std=True)).all()
    assert np.isfinite(forest.average_effect()).all()


def test_threads_and_containers_do_not_change_it():
    numbers = X[["age", "noise"]].fillna(0).to_numpy()
    one, two = (CausalForest(20, n_jobs=n).fit(numbers, Y, treatment=TREATED) for n in (1, 2))
    assert np.array_equal(
        one.predict(numbers, return_std=True),
        two.predict(sparse.csr_array(numbers), return_std=True),
    )
    assert one.average_effect() == two.average_effect()


def test_a_pipeline_routes_the_treatment(forest):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline("passthrough", clone(forest)).fit(X, Y, treatment=TREATED)
        assert np.array_equal(pipeline.predict(X), forest.predict(X))


def test_files_and_pickles_keep_all_of_it(tmp_path):
    forest = CausalForest(20).fit(X, Y, X["age"], np.arange(2000) // 5, treatment=TREATED)
    forest.save(path := tmp_path / "effects.tforge")
    for other in treeforge.load(path), pickle.loads(pickle.dumps(forest)):
        assert np.array_equal(other.predict(X, return_std=True), forest.predict(X, return_std=True))
        assert other.average_effect(X["age"] > 0.5) == forest.average_effect(X["age"] > 0.5)
        assert np.array_equal(other.feature_importances_, forest.feature_importances_)
    assert Scorer.load(path).predict_one(X.iloc[0].to_dict()) == forest.predict(X[:1])[0]


def test_sql_and_onnx_give_the_effect():
    runtime = pytest.importorskip("onnxruntime")
    forest, rows = CausalForest(10).fit(X, Y, treatment=TREATED), X[:50]
    query = f"SELECT {export.to_sql(forest, dialect='duckdb')} FROM rows"
    assert np.ravel(duckdb.sql(query).fetchall()) == pytest.approx(forest.predict(rows))
    session = runtime.InferenceSession(export.to_onnx(forest).SerializeToString())
    found = session.run(None, export.onnx_inputs(forest, rows))[0]
    assert found.ravel() == pytest.approx(forest.predict(rows))


def test_explanations_are_of_the_effect_and_not_of_the_outcome(forest):
    assert forest.feature_importances_[0] > 0.9
    dependence = explain.partial_dependence(forest, X[:200], "area")
    assert sorted(dependence["prediction"]) == pytest.approx([0, 2], abs=0.25)
    shuffled = explain.oob_permutation_importance(forest, X, Y).table["importance"]
    assert 1 < shuffled["area"] < 2.3  # from the effect's variance to twice that
    assert shuffled[["age", "noise"]].abs().max() < 0.15
    shap = explain.shap_values(forest, X[:20])
    assert shap.values.sum(axis=1) + shap.base_values == pytest.approx(forest.predict(X[:20]))

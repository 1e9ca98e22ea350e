"""A finish gives what its function gives in NumPy, on every route."""

import dataclasses
import decimal
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.export.conftest import database, postgresql  # noqa: F401
from tests.model.test_file import header_of, rewrite
from treeforge import RandomForestClassifier, RandomForestRegressor, Scorer, explain, export, load
from treeforge.model.finish import Finish
from treeforge.plot import tree_svg
from treeforge.predict.predictor import predict_source, predictor_of

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["a", "b", "c"]).assign(
    kind=RNG.choice(["p", "q", "r"], 300), constant=1.0
)
Y = (X["a"] + X["b"] * (X["kind"] == "p") + RNG.normal(size=300) / 3).to_numpy()
W = RNG.integers(2, size=300)
ROWS = X[:40]


def calibration(n_classes):
    prior, shift = np.full(n_classes, 1 / n_classes), np.cos(np.arange(n_classes)) / 2

    def calibrate(shares):
        scores = 1.3 * np.log(shares + 0.05 * prior) + shift
        odds = np.exp(scores - scores.max())
        return odds / odds.sum()

    return calibrate


def effect(mean):
    y, w, yw, ww = mean
    return (yw - y * w) / (ww - w**2)


def classes(n_classes):
    return np.argsort(np.argsort(Y)) * n_classes // len(Y)


# The target, the finish, and whether it has the same bits outside treeforge.
CASES = {
    "clip": (Y, lambda mean: np.clip(mean, -0.5, 1.0), True),
    "exponential": (Y, np.exp, False),
    "isolation": (Y + 8, lambda mean: -(2 ** (-mean / 7.3)), False),
    "effect": (np.column_stack([Y * W, W, Y * W, W]), effect, True),
    "two-answers": (
        Y,
        lambda mean: (abs(mean).clip(0.1, np.inf) / 3, np.sqrt(mean * mean + 1)),
        True,
    ),
    "two-classes": (classes(2), calibration(2), False),
    "five-classes": (classes(5), calibration(5), False),
    "many-classes": (classes(120), calibration(120), False),
}


def with_model(estimator, model):
    return type(estimator)(**estimator.get_params()).adopt(
        dataclasses.replace(estimator.fit_record_, model=model)
    )


class Case:
    def __init__(self, name):
        self.y, self.function, is_exact = CASES[name]
        self.is_classifier, self.tolerance = "classes" in name, 0 if is_exact else 1e-13
        kind = RandomForestClassifier if self.is_classifier else RandomForestRegressor
        self.plain = kind(6, max_depth=3, min_samples_leaf=15, random_state=0).fit(X, self.y)
        self.forest = with_model(self.plain, self.plain.model_.with_finish(self.function))
        self.model, self.answers = self.forest.model_, self.answers_of(self.forest)

    def answers_of(self, estimator, rows=ROWS):
        predict = estimator.predict_proba if self.is_classifier else estimator.predict
        return predict(rows).reshape(len(rows), -1)

    def in_numpy(self, means):
        return np.array([np.hstack([self.function(mean)]).ravel() for mean in means])


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(request.param)


def test_predict_gives_the_function_of_the_mean(case):
    means = case.answers_of(case.plain)
    np.testing.assert_allclose(case.answers, case.in_numpy(means), 1e-13)
    many = pd.concat([ROWS] * 150)  # enough for the other walkers, and for threads
    assert (case.answers_of(case.forest, many) == np.tile(case.answers, (150, 1))).all()
    assert (predictor_of(case.model).raw_means(case.forest._bind(ROWS)) == means).all()
    if case.is_classifier:
        assert (case.forest.predict(many) == np.tile(case.answers.argmax(axis=1), 150)).all()


def test_the_scorer_files_and_pickles_give_the_same_bits(case, tmp_path):
    case.forest.save(path := tmp_path / "model.tforge")
    for same in load(path), pickle.loads(pickle.dumps(case.forest)):
        assert same.model_.finish == case.model.finish
        assert (case.answers_of(same) == case.answers).all()
    rows, scorer = ROWS.to_dict("records"), case.forest.scorer()
    for same in scorer, Scorer.load(path), pickle.loads(pickle.dumps(scorer)):
        np.testing.assert_array_equal(list(map(same.predict_one, rows)), case.forest.predict(ROWS))
        if case.is_classifier:
            np.testing.assert_array_equal(list(map(same.predict_proba_one, rows)), case.answers)


def test_sql(case, database):  # noqa: F811
    database.load(ROWS)

    def select(**options):
        return database.select(export.to_sql(case.forest, database.dialect, **options))

    last = case.answers.shape[1] - 1
    if case.is_classifier:
        assert select() == case.forest.predict(ROWS).tolist()
    found = select(result="probability", label=last) if case.is_classifier else select(output=last)
    np.testing.assert_allclose(found, case.answers[:, last], case.tolerance)


@pytest.mark.parametrize(
    "function",
    [np.log, np.sqrt, lambda m: 1 / m, lambda m: m / m, lambda m: np.exp(m * 1e3).clip(max=9)],
)
def test_sql_does_not_fail_outside_a_functions_domain(function, database):  # noqa: F811
    rows = pd.DataFrame({"x": [-2.0, 0.0, 3.0]})
    model = RandomForestRegressor(2, bootstrap=False).fit(rows, rows["x"]).model_
    database.load(rows)
    found = database.select(export.to_sql(model.with_finish(function), database.dialect))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(np.array(found, float), function(rows["x"].to_numpy()), 1e-15)


def test_sql_finishes_as_many_trees_and_as_deep_a_tree_as_it_takes(database):  # noqa: F811
    database.load(ROWS)
    for forest in RandomForestRegressor(900, max_depth=1), RandomForestRegressor(2):
        model = forest.fit(X, Y).model_.with_finish(lambda mean: np.clip(mean, -1, 1))
        found = database.select(export.to_sql(model, database.dialect))
        assert found == forest.predict(ROWS).clip(-1, 1).tolist()


def run_onnx(model):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(export.to_onnx(model).SerializeToString())
    return session.run(None, export.onnx_inputs(model, ROWS))


def test_onnx(case):
    found = run_onnx(case.forest)
    if case.is_classifier:
        assert (found.pop(0) == case.forest.predict(ROWS)).all()
    np.testing.assert_allclose(np.column_stack(found), case.answers, case.tolerance)


def test_dask(case):
    frames = pytest.importorskip("dask.dataframe")
    from treeforge import distributed

    predict = distributed.predict_proba if case.is_classifier else distributed.predict
    found = predict(case.forest, frames.from_pandas(ROWS, 2)).compute()
    assert (found.to_numpy().reshape(len(ROWS), -1) == case.answers).all()


def test_the_command_line(case, tmp_path):
    from typer.testing import CliRunner

    from treeforge.cli.commands import app

    model, rows, scores = (str(tmp_path / name) for name in ("m.tforge", "X.parquet", "y.parquet"))
    case.forest.save(model)
    ROWS.to_parquet(rows)
    arguments = ["predict", model, rows, "-o", scores, *["--probabilities"] * case.is_classifier]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert (pd.read_parquet(scores).to_numpy()[:, int(case.is_classifier) :] == case.answers).all()


def test_shap_values_add_up_to_the_answer(case):
    found = explain.shap_values(case.forest, ROWS)
    totals = (found.base_values + found.values.sum(axis=1)).reshape(len(ROWS), -1)
    np.testing.assert_allclose(totals, case.answers, atol=1e-12)
    assert not found.values[:, -1].any()


def test_shap_values_follow_the_finishs_slope():
    case = Case("exponential")
    raw, found = (explain.shap_values(forest, ROWS) for forest in (case.plain, case.forest))
    slope = (case.answers[:, 0] - np.exp(raw.base_values)) / raw.values.sum(axis=1)
    np.testing.assert_allclose(found.values, raw.values * slope[:, None], atol=1e-5)


def test_partial_dependence_averages_the_answers(case):
    grid, weights = [-1.0, 0.5], np.arange(1.0, 41)
    curves = np.stack([case.answers_of(case.forest, ROWS.assign(a=a))[:, -1] for a in grid], 1)
    options = {"custom_values": {"a": grid}, "target": case.answers.shape[1] - 1}
    each = explain.partial_dependence(case.forest, ROWS, "a", kind="individual", **options)
    assert (each["prediction"] == curves.ravel()).all()
    mean = explain.partial_dependence(case.forest, ROWS, "a", sample_weight=weights, **options)
    np.testing.assert_allclose(mean["prediction"], np.average(curves, 0, weights))


def test_out_of_bag_estimates_judge_the_answers():
    plain = RandomForestRegressor(40, max_depth=4, oob_score=True).fit(X, Y)
    forest = with_model(plain, plain.model_.with_finish(CASES["clip"][1]))
    found = explain.oob_permutation_importance(forest, X, Y)
    error = np.mean((plain.oob_prediction_.clip(-0.5, 1) - Y) ** 2)
    assert found.baseline == pytest.approx(error)
    assert forest.oob_curve(X, Y).iloc[-1] == pytest.approx(1 - error / Y.var())


def test_one_tree_shows_what_it_would_answer_alone(case):
    alone = with_model(
        case.plain, dataclasses.replace(case.model, forest=case.model.forest.select(1, 2))
    )
    rules = export.to_rules(case.forest, tree=1)
    column = "prediction" if case.model.n_outputs == 1 else "prediction_0"
    assert set(rules[column]) == set(alone.predict(X).reshape(len(X), -1)[:, 0])
    for draw in export.to_text, export.to_dot, tree_svg:
        assert "would answer" in draw(case.forest, tree=1)


def test_a_node_may_have_no_finite_answer():
    model = Case("clip").plain.model_.with_finish(np.log)
    for draw in export.to_text, export.to_dot, tree_svg:
        assert "nan" in draw(model, tree=0)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("has_finish", [False, True])
def test_a_threshold_applies_to_the_positive_class(positive, has_finish, database):  # noqa: F811
    case = Case("two-classes")
    forest = case.forest if has_finish else case.plain
    model = pickle.loads(pickle.dumps(forest.model_.with_decision(0.3, positive)))
    expected = np.where(forest.predict_proba(ROWS)[:, positive] >= 0.3, positive, 1 - positive)
    database.load(ROWS)
    for found in (
        predict_source(model, forest._bind(ROWS)),
        list(map(Scorer(model).predict_one, ROWS.to_dict("records"))),
        database.select(export.to_sql(model, database.dialect)),
        run_onnx(model)[0],
    ):
        np.testing.assert_array_equal(found, expected)


def test_the_exponential_is_within_one_unit_in_the_last_place():
    x = np.concatenate([RNG.uniform(-745, 709, 2000), RNG.normal(size=2000)])
    exact = np.array([float(decimal.Decimal(value).exp()) for value in x])
    exp = Finish.trace(np.exp, 1)
    assert (abs(exp(x[:, None])[:, 0] - exact) <= np.spacing(exact)).all()
    ends = [0, -np.inf, np.inf, np.nan, -800, 710]
    np.testing.assert_array_equal(exp(np.c_[ends])[:, 0], [1, 0, np.inf, np.nan, 0, np.inf])


def test_indexing_powers_and_assignment():
    def function(mean):
        twice = mean[[2, 0]]
        twice *= 2
        return (
            twice,
            mean[:2] ** 1.5,
            np.sum(mean[::-1]),
            mean,
            *((-mean) ** n for n in (3, 2.0, -1)),
        )

    means = RNG.random((500, 3))
    expected = [np.hstack(function(mean)) for mean in means]
    np.testing.assert_allclose(Finish.trace(function, 3)(means), expected, 1e-14)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda mean: mean if mean[0] > 0 else -mean, "not greater"),
        (lambda mean: max(mean[0], 0), "not (less|greater)"),
        (lambda mean: np.where(mean, 0, 1), "not where"),
        (lambda mean: float(mean[0]), "cannot branch"),
        (lambda mean: mean + np.ones(2), r"lengths \[3, 2\]"),
        (lambda mean: mean ** np.array([2, 3, 0.5]), "not power"),
        (lambda mean: 1.0, "from the mean"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Finish.trace(function, 3)


def test_a_finish_must_suit_the_classes():
    with pytest.raises(ValueError, match="an answer needs 5"):
        Case("five-classes").model.with_finish(lambda shares: shares[:2])


@pytest.mark.parametrize(
    "step",
    [
        ["exp", [1], []],
        ["exp", [-1], []],
        ["exp", [0, 0], []],
        ["add", [0], []],
        ["tan", [0], []],
        ["slice", [0], [0, 2]],
        ["slice", [0], [-1, 0]],
        ["constant", [], []],
        ["constant", [], ["1"]],
        ["join", [], []],
    ],
    ids=json.dumps,
)
def test_a_file_with_an_unsound_finish_is_refused(step, tmp_path):
    Case("clip").forest.save(path := tmp_path / "model.tforge")
    rewrite(path, {"treeforge.json": json.dumps(header_of(path) | {"finish": [step]})})
    with pytest.raises(ValueError, match=r"damaged: .*finish"):
        load(path)


def test_a_finish_cannot_ask_for_unbounded_memory():
    def doubled(mean):
        for _ in range(30):
            mean = mean.step("join", mean, mean)
        return mean

    with pytest.raises(ValueError, match="numbers for a row"):
        Finish.trace(doubled, 1)


def test_a_file_scores_and_exports_without_the_finishs_code(tmp_path):
    case = Case("effect")
    case.forest.save(path := tmp_path / "model.tforge")
    script = (
        "import sys, treeforge; forest = treeforge.load(sys.argv[1]);"
        f"print(forest.scorer().predict_one({ROWS.iloc[0].to_dict()}), "
        "treeforge.export.to_sql(forest))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed == f"{case.answers[0, 0]} {export.to_sql(case.forest)}\n"


def test_a_classifier_may_have_leaves_of_one_score(database, tmp_path):  # noqa: F811
    def logistic(score):
        return 1 / (1 + np.exp(score)), 1 / (1 + np.exp(-score))

    scores = Case("clip").plain
    model = dataclasses.replace(
        scores.model_, classes=(np.array(["low", "high"]),), finish=Finish.trace(logistic, 1)
    )
    with_model(RandomForestClassifier().fit(X, W), model).save(tmp_path / "model.tforge")
    forest, expected = load(tmp_path / "model.tforge"), np.c_[logistic(scores.predict(ROWS))]
    np.testing.assert_allclose(forest.predict_proba(ROWS), expected, 1e-14)
    database.load(ROWS)
    for found in (
        forest.predict(ROWS),
        list(map(forest.scorer().predict_one, ROWS.to_dict("records"))),
        database.select(export.to_sql(forest, database.dialect)),
        run_onnx(forest)[0],
    ):
        np.testing.assert_array_equal(found, model.classes[0][expected.argmax(axis=1)])
    found = explain.shap_values(forest, ROWS)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), expected)
    assert "high" in export.to_text(forest, tree=0)


def test_reasons_are_the_largest_shap_values_of_the_answer():
    forest = Case("effect").forest
    values = explain.shap_values(forest, ROWS).values
    largest = values[np.arange(len(ROWS)), abs(values).argmax(axis=1)]
    np.testing.assert_allclose(explain.top_reasons(forest, ROWS)["shap_1"], largest)

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.stats.mstats import mquantiles
from sklearn import inspection

from tests.explain.loans import loans
from tests.random_trees import LEVELS, NUMBERS, as_frame, random_model, random_rows
from treeforge import (
    C45Classifier,
    DecisionTreeClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treeforge.data.source import bind
from treeforge.explain import dependence, partial_dependence
from treeforge.predict.predictor import predictor_of

X, LATE, RISK = loans()


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(12, min_samples_leaf=3).fit(X, LATE)


def overwritten(frame, point):
    return frame.assign(
        **{
            name: pd.Series([value] * len(frame), frame.index, object)
            for name, value in point.items()
        }
    )


@pytest.mark.parametrize("columns", [["x"], ["colour"], ["y", "shape"], ["shape", "colour"]])
@pytest.mark.parametrize(
    "kind", [{}, {"n_classes": None}, {"hard_voting": True}, {"fractional": True}], ids=str
)
def test_every_kind_of_node_equals_brute_force(kind, columns, seed):
    model, frame = random_model(seed, 3, 25, **kind), as_frame(random_rows(seed, 40))
    grids = {name: [None, *(NUMBERS if name in "xy" else LEVELS[::2])] for name in columns}
    points = pd.MultiIndex.from_product(grids.values(), names=columns).to_frame(index=False)
    everything = frame.drop(columns=columns).merge(points, how="cross")
    expected = predictor_of(model).answers(bind(model.schema, everything))
    expected = expected.reshape(len(frame), len(points), -1).transpose(2, 0, 1)

    curves = partial_dependence(model, frame, columns, kind="individual", custom_values=grids)
    np.testing.assert_allclose(curves["prediction"], expected.ravel(), rtol=1e-15)
    weights = np.random.default_rng(seed).integers(3, size=len(frame))
    for own in (None, weights):
        means = partial_dependence(model, frame, columns, custom_values=grids, sample_weight=own)
        np.testing.assert_allclose(
            means["prediction"], np.average(expected, 1, own).ravel(), atol=1e-14
        )


@pytest.mark.parametrize("column", X.columns)
def test_raw_columns_equal_overwriting_them(forest, column):
    table = partial_dependence(forest, X, column, grid_resolution=6)
    assert list(table) == [column, "prediction"]
    assert table[column].isna().tolist() == [False] * (len(table) - 1) + [X[column].hasnans]
    curves = partial_dependence(forest, X, column, grid_resolution=6, kind="individual")
    assert curves["row"].tolist() == X.index.repeat(len(table)).tolist()
    for place, (value, prediction) in enumerate(table.itertuples(index=False)):
        expected = forest.predict_proba(overwritten(X, {column: value}))[:, 1]
        assert prediction == pytest.approx(expected.mean(), abs=1e-14)
        np.testing.assert_array_equal(curves["prediction"][place :: len(table)], expected)


def test_grids_are_in_the_columns_own_terms(forest):
    def grid(column, rows=X):
        return partial_dependence(forest, rows, column, grid_resolution=9)[column]

    assert grid("grade").tolist() == ["C", "B", "A"]
    assert grid("secured").tolist() == [False, True]
    assert (grid("term") % 1 == 0).all()
    assert (grid("opened").dropna() == grid("opened").dropna().dt.normalize()).all()
    assert grid("waited").dtype.kind == "m"
    assert grid("purpose", X.assign(purpose=["car", "new"] * 100)).tolist() == ["car"]
    assert np.isfinite(grid("rate", X.assign(rate=np.linspace(-1, 1, len(X)) * 1.7e308))).all()
    mostly_zero = grid("rate", X.assign(rate=np.append(np.zeros(191), np.arange(9) + 0.5)))
    assert mostly_zero.iloc[0] == 0
    assert mostly_zero.nunique() == 9


def test_numbers_equal_scikit_learns_brute_method():
    rows = np.random.default_rng(0).normal(size=(150, 3))
    model = RandomForestRegressor(5).fit(rows, rows[:, 0] * rows[:, 2])
    # Its own default grid until 1.10, which takes percentiles in another way.
    ends = mquantiles(rows, (0.05, 0.95), axis=0)
    grids = {"custom_values": {column: np.linspace(*ends[:, column], 5) for column in (2, 0)}}
    grids = {} if sklearn.__version__.startswith("1.6.") else grids
    expected = inspection.partial_dependence(model, rows, [2, 0], grid_resolution=5, **grids)
    for layout in (np.asarray, sparse.csr_array):
        table = partial_dependence(model, layout(rows), (2, 0), grid_resolution=5)
        np.testing.assert_allclose(table.iloc[::5, 0], expected["grid_values"][0])
        np.testing.assert_allclose(table["prediction"], expected["average"].ravel())


def test_classes_and_outputs_are_labelled():
    frame = X.rename(columns={"grade": "class"})
    labels = pd.qcut(RISK, 3, labels=["low", "mid", "top"]).astype(str)
    model = C45Classifier().fit(frame, labels)
    table = partial_dependence(model, frame, "class")
    assert list(table) == ["class_", "class", "prediction"]
    np.testing.assert_allclose(table.groupby("class")["prediction"].sum(), 1)
    chosen = partial_dependence(model, frame, "class", target="mid")["prediction"]
    assert chosen.tolist() == table["prediction"][table["class_"] == "mid"].tolist()

    both = DecisionTreeClassifier(max_depth=3).fit(X, np.column_stack([LATE, labels]))
    table = partial_dependence(both, X, "secured")
    assert table["output"].tolist() == [0] * 4 + [1] * 6
    assert table["class"][::2].tolist() == ["good", "late", "low", "mid", "top"]


@pytest.mark.parametrize("kind", ["average", "individual"])
def test_blocks_change_nothing_and_threads_no_bit(forest, kind, monkeypatch):
    options = {"kind": kind, "sample_weight": np.arange(len(X)) % 7}
    whole = partial_dependence(forest, X, "rate", **options)
    for name, value in {"_BLOCK_ROWS": 90, "_CACHED_TOTALS": 1, "_EFFORT_PER_THREAD": 1}.items():
        monkeypatch.setattr(dependence, name, value)
    one, three = (partial_dependence(forest, X, "rate", n_jobs=n, **options) for n in (1, 3))
    pd.testing.assert_frame_equal(one, whole, rtol=1e-13)
    pd.testing.assert_frame_equal(one, three, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "rates"}, "'rates', which is no column"),
        ({"column": ["rate", 0]}, "two different"),
        ({"column": ["rate", "term", "grade"]}, "two different"),
        ({"kind": "both"}, "kind"),
        ({"target": "paid"}, "one of the classes"),
        ({"grid_resolution": 1}, "grid_resolution"),
        ({"percentiles": (5, 95)}, "percentiles"),
        ({"custom_values": {"rate": []}}, "list of values"),
        ({"custom_values": {"rate": ["high"]}}, "'rate'"),
        ({"column": "purpose", "custom_values": {"purpose": ["boat"]}}, "no category 'boat'"),
        ({"column": "grade", "custom_values": {"grade": ["Z"]}}, "no category 'Z'"),
        ({"X": X[:0]}, "no rows"),
        ({"sample_weight": [1, 2]}, "sample_weight"),
        ({"kind": "individual"}, "the limit is"),
    ],
)
def test_bad_arguments_are_named(forest, options, message, monkeypatch):
    monkeypatch.setattr(dependence, "MAX_RESULTS", 10_000)
    with pytest.raises(ValueError, match=message):
        partial_dependence(forest, **{"X": X, "column": "rate"} | options)

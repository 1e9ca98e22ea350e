import collections
import copy
import dataclasses
import datetime
import decimal
import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tests.random_trees import SCHEMA, as_frame, random_model, random_rows
from treeforge import ExtraTreesRegressor
from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind
from treeforge.model.file import write_model
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.validation import validate
from treeforge.predict.predictor import predict_source, predictor_of
from treeforge.predict.scorer import Scorer

FRAME = as_frame(random_rows(0, 120))
RECORDS = FRAME.to_dict("records")
ROW = {"x": 3.0, "y": -1.0, "colour": "a", "shape": "O'Brien"}


def batch(model, X):
    return predictor_of(model).answers(bind(model.schema, X))


def numeric_model(**options):
    """Category codes read as plain numbers."""
    schema = Schema(tuple(Column(f"x{i}", "number") for i in range(4)), named=False)
    return dataclasses.replace(random_model(1, n_trees=9, **options), schema=schema)


@pytest.mark.parametrize("n_trees", [1, 400])
@pytest.mark.parametrize(
    "kind",
    [
        {"n_classes": None},
        {"n_classes": 1},
        {"n_classes": 2},
        {"n_classes": 3},
        {"n_classes": 40, "hard_voting": True},
        {"n_classes": 2, "hard_voting": True},
        {"fractional": True},
    ],
)
def test_rows_score_as_the_batch_does(kind, n_trees):
    model = random_model(0, n_trees, n_splits=4 if n_trees > 1 else 80, **kind)
    scorer = Scorer(model)
    predictions = predict_source(model, bind(model.schema, FRAME)).tolist()
    assert [scorer.predict_one(row) for row in RECORDS] == predictions
    if model.classes is not None:
        scores = [scorer.predict_proba_one(row) for row in RECORDS]
        np.testing.assert_array_equal(scores, batch(model, FRAME))


def test_every_form_of_row_gives_the_same():
    model = random_model(0, n_trees=9)
    scorer, Row = Scorer(model), collections.namedtuple("Row", SCHEMA.names[::-1])
    for record, expected in zip(RECORDS[:40], batch(model, FRAME), strict=False):
        values = list(record.values())
        for row in (
            values,
            tuple(values),
            np.array(values, object),
            collections.deque(values),
            {"extra": object()} | dict(reversed(record.items())),
            {name: None if value != value else value for name, value in record.items()},
            {name: pd.NA if value != value else value for name, value in record.items()},
            collections.OrderedDict(record),
            pd.Series(record)[::-1],
            Row(**record),
        ):
            np.testing.assert_array_equal(scorer.predict_proba_one(row), expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i8", "?"])
def test_arrays_of_any_type_and_stride(dtype):
    model, rows = numeric_model(), random_rows(2, 50).clip(-9, 9)
    X = (rows if "f" in dtype else np.nan_to_num(rows)).astype(dtype)
    scorer, expected = Scorer(model), batch(model, X.astype(float))
    for matrix in (X, np.asfortranarray(X), X[:, ::-1].copy()[:, ::-1], X.tolist()):
        np.testing.assert_array_equal([scorer.predict_proba_one(row) for row in matrix], expected)


def test_a_masked_cell_is_missing():
    scorer = Scorer(numeric_model())
    masked = np.ma.array([1.0, 2.0, 3.0, 4.0], mask=[1, 0, 1, 0])
    expected = scorer.predict_proba_one([None, 2, None, 4])
    np.testing.assert_array_equal(scorer.predict_proba_one(masked), expected)


@pytest.mark.parametrize("value", [-1, True, np.int8(3), np.float32(0.1), decimal.Decimal("0.7")])
def test_any_number_is_its_float(value):
    scorer = Scorer(random_model(0, n_trees=20))
    expected = scorer.predict_proba_one(ROW | {"x": float(value)})
    np.testing.assert_array_equal(scorer.predict_proba_one(ROW | {"x": value}), expected)


def test_dates_and_numbers_that_are_categories():
    columns = Column("x", "datetime"), Column("y", "duration")
    columns += tuple(Column(name, "category", tuple(range(70, 0, -10))) for name in "ab")
    model = dataclasses.replace(random_model(0, n_trees=20), schema=Schema(columns, named=True))
    frame = pd.DataFrame(
        {
            "x": pd.to_datetime(["1969-01-01", "2020-01-01", None]),
            "y": [datetime.timedelta(-1), None, datetime.timedelta(1)],
            "a": [10, 70, 3],
            "b": [20.0, np.nan, 2.0],
        }
    )
    scores = [Scorer(model).predict_proba_one(row) for row in frame.to_dict("records")]
    np.testing.assert_array_equal(scores, batch(model, frame))


@pytest.mark.parametrize("is_classifier", [True, False])
def test_several_outputs(is_classifier):
    tree = dataclasses.replace(
        random_model(0, n_classes=5).tree(),
        n_classes=np.array([2, 3] if is_classifier else [1] * 5),
    )
    classes = (np.array(["a", "b"]), np.arange(3)) if is_classifier else None
    model = Model(SCHEMA, pack([tree], "gini"), classes)
    scorer = Scorer(model)
    expected = predict_source(model, bind(SCHEMA, FRAME))
    np.testing.assert_array_equal([scorer.predict_one(row) for row in RECORDS], expected)
    if is_classifier:
        shares = model.by_output(batch(model, FRAME))
        np.testing.assert_equal(scorer.predict_proba_one(RECORDS[0]), [part[0] for part in shares])
        assert scorer.classes == [["a", "b"], [0, 1, 2]]


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"x": 1, "y": 2, "colour": "a"}, ValueError, "no key 'shape'"),
        (collections.defaultdict(float, x=1, colour="a", shape="a"), ValueError, "no key 'y'"),
        (ROW | {"y": "12"}, ValueError, "Column 'y'"),
        (ROW | {"y": 10**400}, ValueError, "Column 'y'"),
        (ROW | {"colour": 1}, ValueError, "Column 'colour'"),
        (ROW | {"colour": 1.5}, ValueError, "Column 'colour'"),
        (ROW | {"colour": ["a"]}, TypeError, "Column 'colour'"),
        (np.zeros(4), ValueError, "Column 'colour'"),
        ([1, 2, "a"], ValueError, "3 values"),
        (np.zeros((1, 4)), ValueError, "one-dimensional"),
        ("abcd", TypeError, "not str"),
        ({1, 2, 3, 4}, TypeError, "not set"),
        (None, TypeError, "not NoneType"),
    ],
)
def test_a_wrong_row_is_named(row, error, message):
    with pytest.raises(error, match=message):
        Scorer(random_model(0)).predict_one(row)


@pytest.mark.parametrize("row", [np.zeros(3), np.zeros(5), np.zeros((4, 1)), np.array(1.0)])
def test_an_array_of_the_wrong_shape_is_refused(row):
    with pytest.raises(ValueError, match=r"values|one-dimensional"):
        Scorer(numeric_model()).predict_one(row)


def test_a_regressor_has_no_probabilities():
    with pytest.raises(TypeError, match="regressor"):
        Scorer(random_model(0, n_classes=None)).predict_proba_one(ROW)


def test_references_are_balanced():
    labels = np.array([f"label {i}" for i in range(3)], object)
    scorer = Scorer(dataclasses.replace(random_model(0), classes=(labels,)))
    row = ROW | {"x": decimal.Decimal(1), "colour": "never seen"}
    watched = [row, row["x"], row["colour"], scorer.predict_one(row)]
    counts, blocks = [sys.getrefcount(item) for item in watched], sys.getallocatedblocks()
    for _ in range(2000):
        scorer.predict_one(row)
        scorer.predict_proba_one(collections.OrderedDict(row))
    assert [sys.getrefcount(item) for item in watched] == counts
    assert sys.getallocatedblocks() - blocks < 500


@pytest.mark.parametrize("kind", ["plain", "fractional", "finished"])
def test_threads_share_a_scorer(kind):
    model = random_model(0, n_trees=20, fractional=kind == "fractional")
    if kind == "finished":
        model = model.with_finish(lambda shares: np.exp(shares) / np.exp(shares).sum())
    scorer, interval = Scorer(model), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # unseen categories run Python code in the middle of a row
    try:
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(lambda _: list(map(scorer.predict_proba_one, RECORDS)), range(64)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(runs, [batch(model, FRAME)] * 64)


def test_threads_share_no_scratch_without_the_gil():
    """Rows of plain numbers keep threads in the kernel, where only the GIL could part them."""
    X = np.random.default_rng(0).normal(size=(2000, 30))
    forest = ExtraTreesRegressor(60).fit(X, X.sum(axis=1))
    scorer = forest.scorer()
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: list(map(scorer.predict_one, X)), range(24)))
    assert np.count_nonzero(runs != forest.predict(X)) == 0


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_outlives_the_original(clone):
    scorer = clone(Scorer(random_model(0, n_trees=5)))
    gc.collect()
    expected = batch(random_model(0, n_trees=5), FRAME)
    np.testing.assert_array_equal([scorer.predict_proba_one(row) for row in RECORDS], expected)


@pytest.mark.parametrize(
    "kind", [{}, {"n_classes": None}, {"hard_voting": True}, {"fractional": True}]
)
def test_a_scorer_keeps_enough_to_make_a_sound_model_with_the_same_trees(kind):
    model = random_model(0, n_trees=5, **kind)
    [restored] = Scorer(model).__reduce__()[1][-1:]
    validate(restored)
    for name in ("feature", "threshold", "left", "flags", "levels", "entry_value"):
        np.testing.assert_array_equal(restored.forest.arrays[name], model.forest.arrays[name])


def test_a_scorer_does_not_keep_the_arrays_that_it_never_reads():
    model = random_model(0, n_trees=5)
    watched = [weakref.ref(model.forest.arrays[name]) for name in ("threshold", "weight")]
    scorer, expected = Scorer(model), batch(model, pd.DataFrame([ROW]))[0]
    del model
    gc.collect()
    assert [array() is None for array in watched] == [True, True]
    np.testing.assert_array_equal(scorer.predict_proba_one(ROW), expected)


def test_the_decision_threshold_counts_from_its_own_value_on():
    model = random_model(0, n_trees=5, n_classes=2)
    shares = batch(model, FRAME)[:, 1]
    for threshold in (0.0, shares[0], np.nextafter(shares[0], 1), 1.0):
        deciding, expected = model.with_decision(threshold, 1), (shares >= threshold).tolist()
        assert list(map(Scorer(deciding).predict_one, RECORDS)) == expected
        assert predict_source(deciding, bind(SCHEMA, FRAME)).tolist() == expected
    assert predict_source(model, bind(SCHEMA, FRAME)).tolist() == (shares > 0.5).tolist()


def test_serving_needs_neither_pandas_nor_scikit_learn(tmp_path):
    model = random_model(0, n_trees=5)
    write_model(tmp_path / "model", model)
    script = f"""
import sys
from treeforge.predict.scorer import Scorer
print(Scorer.load(sys.argv[1]).predict_proba_one({ROW!r}).tolist())
heavy = "pandas", "sklearn", "pyarrow", "treeforge.learn", "treeforge.estimators"
print([name for name in heavy if name in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output.splitlines() == [str(batch(model, pd.DataFrame([ROW]))[0].tolist()), "[]"]

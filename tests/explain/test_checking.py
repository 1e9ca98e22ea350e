import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from treeforge import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from treeforge.data.checks import DataCheck
from treeforge.data.schema import Schema
from treeforge.data.source import bind, encode_training
from treeforge.explain.checking import check_data

pytestmark = pytest.mark.filterwarnings("error")
PLANS = ["basic", "plus", "pro", "team"]


def customers(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "plan": rng.choice(PLANS, n, p=[0.7, 0.1, 0.1, 0.1]),
            "size": pd.Categorical(rng.choice(list("SML"), n), list("SML"), ordered=True),
            "age": rng.integers(20, 60, n).astype(float),
            "rebate": np.where(rng.random(n) < 0.4, np.nan, rng.random(n)),
            "name": [f"N{k}" for k in rng.integers(10**6, size=n)],
            "unused": "same",
        }
    )


@pytest.fixture(scope="module")
def model():
    X = customers(600)
    y = (X["plan"] == "pro") ^ (X["age"] > 40) ^ (X["size"] == "L") ^ (X["rebate"] > 0.7)
    return RandomForestClassifier(10, random_state=0, n_jobs=1).fit(X, y)


def test_shares_and_examples(model):
    X = customers(8, seed=1).assign(
        plan=["BASIC", "gold", "gold", "free", None, "pro", "pro", "pro"],
        size=["S", "XL", None, None, "M", "M", "M", "M"],
        age=[20, 59, 19, 95, 70, None, 30, 30],
    )
    table = check_data(model, X)
    shown = table[["unseen", "missing", "out_of_range", "examples"]].T.to_dict("list")
    assert shown["plan"] == [3 / 8, 1 / 8, 0, ["gold", "free"]]
    assert shown["size"] == [1 / 8, 2 / 8, 0, ["XL"]]
    assert shown["age"] == [0, 1 / 8, 3 / 8, [19, 95]]
    assert table["training_missing"].tolist() == customers(600).isna().mean().tolist()
    assert table["training_unseen"].round(1).tolist() == [0, 0, 0, 0, 1, 0]
    assert table["used"].tolist() == [True] * 5 + [False]
    assert check_data(model, X[:0])["missing"].isna().all()


@pytest.mark.parametrize("make", [np.array, np.float32, sparse.csr_array])
def test_matrices(make):
    model = DecisionTreeRegressor().fit([[0.1, 1], [0.3, 2]], [0, 1])
    table = check_data(model, make([[0.1, 0], [0.3, 3], [np.nan, 1], [0.4, 2]]))
    assert table[["missing", "out_of_range"]].T.to_numpy().tolist() == [[0.25, 0], [0.25, 0.5]]


def test_batches_add_up_to_the_whole(model):
    X, schema = customers(90, seed=2), model.model_.schema
    X = X.assign(plan=X["plan"].str[:3], age=X["age"] + 9).drop(columns="name").assign(name="x")
    whole, first, second = (DataCheck(schema) for _ in range(3))
    np.testing.assert_array_equal(whole.add(bind(schema, X)).dense(), bind(schema, X).dense())
    for check, rows in (first, X[:30]), (first, X[30:60]), (second, X[60:]):
        check.add(bind(schema, rows))
    assert not second.faults()
    first.merge(pickle.loads(pickle.dumps(second)))
    assert first.records() == whole.records()
    assert list(first.faults()) == [0]


BROKEN = {
    "recoded": lambda X: X.assign(plan=X["plan"].map(dict(zip(PLANS, "ABCD", strict=True)))),
    "commonest renamed": lambda X: X.assign(plan=X["plan"].replace("basic", "standard")),
    "empty text": lambda X: X.assign(plan=None),
    "blank text": lambda X: X.assign(plan=""),
    "empty numbers": lambda X: X.assign(age=np.nan),
    "emptied late": lambda X: X.assign(age=X["age"].where(X.index < len(X) // 4)),
    "ordered recoded": lambda X: X.assign(size=X["size"].astype(str) + "arge"),
}
HONEST = {
    "clean": lambda X: X,
    "upper case": lambda X: X.assign(plan=X["plan"].str.upper()),
    "new category": lambda X: X.assign(plan=X["plan"].where(X.index % 3 > 0, "gold")),
    "only a new category": lambda X: X.assign(plan="gold"),
    "some missing": lambda X: X.assign(age=X["age"].where(X.index % 3 > 0)),
    "often missing before": lambda X: X.assign(rebate=np.nan),
    "unused": lambda X: X.assign(unused=None),
    "small batch": lambda X: X[:30].assign(plan=list("ABC") * 10, age=np.nan),
}


@pytest.mark.parametrize("n_rows", [120, 70_000])
@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_column_gives_one_warning(model, case, n_rows):
    X = BROKEN[case](pd.concat([customers(120, 3)] * (n_rows // 120), ignore_index=True))
    (name,) = check_data(model, X).query("broken").index
    for predict in model.predict, model.predict_proba:
        with pytest.warns(UserWarning, match=f"Column {name!r}") as caught:
            predict(X)
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("broken", [{"age": np.nan}, {"plan": list("ABCD") * 30}])
def test_quantiles_of_a_broken_column_give_one_warning(broken):
    X = customers(120)[["plan", "age"]]
    forest = RandomForestRegressor(5, quantiles=True).fit(X, X["age"] + 20 * X["plan"].str.len())
    for predict in forest.predict_quantiles, forest.predict_interval:
        predict(X)
        with pytest.warns(UserWarning, match=f"Column {min(broken)!r}") as caught:
            predict(X.assign(**broken))
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("case", HONEST)
def test_honest_data_raises_no_alarm(model, case):
    X = HONEST[case](customers(300, seed=4))
    model.predict(X)
    assert not check_data(model, X)["broken"].any()


def test_an_empty_column_of_a_matrix_is_named():
    X = pd.DataFrame(np.random.default_rng(0).random((100, 3)), columns=list("abc"))
    model = DecisionTreeRegressor().fit(X, X["a"])
    with pytest.warns(UserWarning, match="Column 'a' is mostly missing"):
        model.predict(pd.DataFrame(X.to_numpy() * [1, 1, np.nan], columns=list("cba")))


def test_a_model_that_remembers_nothing_is_checked_as_far_as_it_can_be(model):
    columns = tuple(replace(column, counts=()) for column in model.model_.schema.columns)
    older = replace(model.model_, schema=Schema(columns, named=True))
    row = check_data(older, BROKEN["recoded"](customers(100))).loc["plan"]
    assert (row["unseen"], row["broken"]) == (1, False)
    assert row[["training_missing", "out_of_range"]].isna().all()


@pytest.mark.parametrize("n_rows", [50, 100, 1001])
def test_a_glimpse_spans_the_rows_in_whatever_blocks_they_were_read(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(list("abc"), n_rows), "age": rng.random(n_rows)})
    schema, whole = encode_training(X)
    source = bind(schema, X)
    for start in range(0, n_rows, 37):
        source.block(start, start + 37)
    assert np.array_equal(source.glimpse(), whole.dense()[:: n_rows // 16 | 1].T)

"""Which changes in scoring data count as broken, and how far each column has shifted."""

import numpy as np
import pandas as pd
import pytest

from treeforge import RandomForestRegressor, load
from treeforge.data.source import bind
from treeforge.data.summary import merge, summarize
from treeforge.explain import check_data


def sales(seed, n_rows=3000):
    random = np.random.default_rng(seed)
    store = random.integers(8, size=n_rows)
    X = pd.DataFrame(
        {
            "price": random.uniform(10, 50, n_rows),
            "spend": np.exp(2 * random.normal(size=n_rows)),
            "area": 20.0 * 2**store,
            "year": random.integers(2023, 2025, n_rows),
            "day": random.integers(1, 366, n_rows),
            "date": np.datetime64("2023-01-01") + random.integers(700, size=n_rows),
            "colour": random.choice(list("abcdefgh"), n_rows),
            "noise": random.uniform(10, 50, n_rows),
        }
    )
    trend = X["year"] * 2 + X["day"] / 100 + (X["date"] - X["date"].min()).dt.days / 200
    return X, X["price"] / 8 + np.log(X["spend"]) + store / 2 + trend + random.normal(size=n_rows)


NEW = sales(1)[0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    RandomForestRegressor(10).fit(*sales(0)).save(path)
    return load(path)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("price", 100),
        ("price", 0.01),
        ("price", 0),
        ("price", 3.3),
        ("spend", 100),
        ("spend", 0.01),
    ],
)
def test_another_unit_in_a_column_that_matters_is_broken(model, name, factor):
    rows = NEW.assign(**{name: NEW[name] * factor})
    assert check_data(model, rows).query("broken").index.tolist() == [name]
    with pytest.warns(UserWarning, match=f"'{name}' has a median of"):
        model.predict(rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows",
    [
        NEW,
        NEW.assign(colour=NEW["colour"] + "2"),
        NEW.assign(colour=None),
        NEW.assign(noise=NEW["noise"] * 100),
        NEW.assign(price=NEW["price"] * 1.2),
        NEW.assign(year=2026, day=NEW["day"] * 3 + 363, date=NEW["date"] + pd.Timedelta(days=3000)),
        NEW.query("area == 20"),
        NEW.query("area == 2560"),
        NEW.nlargest(200, "price"),
    ],
)
def test_harmless_changes_are_not_broken(model, rows):
    assert not check_data(model, rows)["broken"].any()
    model.predict(rows)


def test_zeros_are_broken_where_training_had_few():
    X, y = sales(0)
    X.loc[:9, "price"] = 0
    model = RandomForestRegressor(3).fit(X, y)
    assert check_data(model, NEW.assign(price=0)).loc["price", "broken"]


def test_shift_is_the_population_stability_index(model):
    old = sales(0)[0]
    assert check_data(model, old)["shift"].max() < 1e-9
    assert check_data(model, NEW)["shift"].max() < 0.02
    rows = NEW.assign(price=NEW["price"] ** 2 / 70 + 10, colour=[*"aabcdefgha"] * 300)
    edges = [-np.inf, *old["price"].quantile(np.arange(1, 10) / 10, "lower"), np.inf]
    found = check_data(model, rows)["shift"]
    for name, binned in ("price", lambda cells: pd.cut(cells, edges)), ("colour", pd.Series):
        before, after = (binned(X[name]).value_counts(normalize=True) for X in (old, rows))
        after = after.clip(lower=0.5 / len(rows))
        expected = ((after - before) * np.log(after / before)).sum()
        assert found[name] == pytest.approx(expected, rel=1e-3)


def test_the_deciles_of_parts_merge(model):
    rows = NEW.sort_values("price")
    parts = [
        summarize(bind(model.model_.schema, rows[at : at + 500])) for at in range(0, 3000, 500)
    ]
    values, shares = merge(parts).deciles
    for position, name in enumerate(["price", "spend", "area", "year"]):
        true_shares = [(rows[name] <= value).mean() for value in values[:, position]]
        assert shares[:, position] == pytest.approx(true_shares, abs=0.02)

"""SQL and ONNX read untidy cells as `predict` does, and decide by the same threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treeforge as tf
from tests.export.models import case, chain_model, leaves, number_chain, predictions
from tests.export.test_onnx import run
from treeforge.data.schema import Column, Conventions
from treeforge.export import onnx_inputs, to_onnx, to_sql

NAMES = ("Yes", "yes", "No", "O'Brien-Ray", 'a "b"', "Zürich", "Straße", "Москва", "untested")
USUAL = [
    *(*NAMES, "YES", "no", "No ", " NO ", "o’brien-ray", "ZÜRICH", "Zu\u0308rich", "STRASSE"),
    *("МОСКВА", "москва", "UNTESTED", "N/A", "n/a ", " ", "", None, "maybe", "N o"),
]
UNUSUAL = ["yEs", "\t\u00a0No\r\n", "\ufeffNo", "O’BRIEN–ray", "A\u00a0“B”", "zÜRICH", "  n/A"]


def untidy(kind):
    column = Column("c", kind, NAMES, counts=(1, 5, *[1] * 7), markers=("N/A",))
    tests = [[code] if kind == "category" else code + 0.5 for code in range(8)]
    splits = [(0, test, code == 3) for code, test in enumerate(tests)]
    return chain_model([column], splits, classes=range(9))


@pytest.mark.parametrize("kind", ["category", "ordered"])
def test_sql_matches_text_as_predict_does(database, kind):
    beyond_sqlite = ["мОсКвА"] * (database.dialect != "sqlite")
    model, frame = untidy(kind), pd.DataFrame({"c": USUAL + UNUSUAL + beyond_sqlite})
    database.load(frame)
    found = database.select(to_sql(model, database.dialect))
    assert [found] == predictions(model, frame)
    assert [found[USUAL.index(text)] for text in ("Yes", "YES", " NO ", "n/a ")] == [0, 1, 2, 3]
    exact = to_sql(model, database.dialect, exact_text=True)
    assert "SELECT" not in exact
    assert database.select(exact)[USUAL.index("YES")] == found[USUAL.index("maybe")]


@pytest.mark.parametrize("kind", ["category", "ordered"])
def test_onnx_knows_the_usual_spellings_and_onnx_inputs_the_rest(kind):
    model, frame = untidy(kind), pd.DataFrame({"c": USUAL})
    proto, raw = to_onnx(model), {"c": frame["c"].fillna("").to_numpy(object)}
    assert [run(proto, raw)["prediction"].tolist()] == predictions(model, frame)
    frame = pd.DataFrame({"c": USUAL + UNUSUAL})
    found = run(proto, onnx_inputs(model, frame))["prediction"]
    assert [found.tolist()] == predictions(model, frame)


@pytest.mark.parametrize("name", ["number", "integer categories"])
def test_a_files_markers_are_missing(database, name):
    model = number_chain([0.0, 1.0, 2.0, 3.0, 4.0]) if name == "number" else case(name)[0]
    model = replace(model, schema=model.schema.with_conventions(Conventions(("-999",))))
    frame = pd.DataFrame({model.schema.names[0]: [-999.0, np.nan, -998.0, 7.0]})
    expected = predictions(model, frame)[0]
    assert leaves(model, frame)[0, 0] == leaves(model, frame)[1, 0] != leaves(model, frame)[2, 0]
    database.load(frame)
    assert database.select(to_sql(model, database.dialect)) == expected
    raw = {key: cells.to_numpy() for key, cells in frame.items()}
    assert run(to_onnx(model), raw)["prediction"].tolist() == expected


@pytest.mark.parametrize(
    "estimator",
    [
        tf.DecisionTreeClassifier(max_depth=3),
        tf.RandomForestClassifier(4, max_depth=3),
        tf.RandomForestClassifier(4, max_depth=3, voting="hard"),
        tf.RandomForestClassifier(1, max_depth=3, voting="hard"),
    ],
)
def test_the_decision_threshold_ships(database, estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((200, 2)), columns=["a", "b"])
    fitted = estimator.fit(X, rng.random(200) < X["a"])
    chances = fitted.predict_proba(X)[:, 1]
    threshold = chances[chances > 0].min()  # some rows lie exactly on it
    model, expected = fitted.model_.with_decision(threshold, 1), (chances >= threshold).tolist()
    database.load(X)
    assert database.select(to_sql(model, database.dialect)) == expected
    assert run(to_onnx(model), onnx_inputs(model, X))["prediction"].tolist() == expected

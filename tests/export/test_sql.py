from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.export.models import (
    CASES,
    HOSTILE,
    case,
    chain_model,
    leaves,
    means,
    number_chain,
    predictions,
)
from tests.random_trees import as_frame, random_model, random_rows
from treeforge.data.schema import Column
from treeforge.export import sql, sql_writer, to_sql
from treeforge.export.dialects import DIALECTS
from treeforge.model.forest import join


@pytest.mark.parametrize("name", CASES)
def test_equals_the_model_on_every_row(database, name):
    model, frame = case(name)
    if name == "hostile" and database.dialect == "bigquery":
        pytest.skip("BigQuery has no such column names")
    database.load(frame)
    if name == "float32" and database.dialect == "postgresql":  # a `real` 0.1 is fetched as 0.1
        frame = pd.DataFrame({"v": database.select("v")}, dtype=float)

    checks = [({"output": k}, found) for k, found in enumerate(predictions(model, frame))]
    for tree, found in enumerate(leaves(model, frame).T[:3].tolist()):
        checks.append(({"result": "leaf", "tree": tree}, found))
    if model.classes is not None:
        last = {"output": model.n_outputs - 1, "label": model.classes[-1][-1]}
        checks.append(({"result": "probability", **last}, means(model, frame)[:, -1].tolist()))
    options, expected = zip(*checks, strict=True)
    expressions = [to_sql(model, database.dialect, duration_unit="us", **own) for own in options]
    assert database.select_each(expressions) == list(expected)


TEXTS = (
    *HOSTILE,
    *("\\'", "\\n", "\\u0041", "100\\%", "a\\_b", "''", "`x`", "a\r\tb", "a\u2028b", "😀", "/* ?"),
    *("${env:HOME}", "${spark.app.name}", "$$", "{0} {{ x }}", ":name @name", "WHEN "),
)


@pytest.mark.parametrize("exact_text", [False, True])
def test_categories_and_labels_stay_text(database, exact_text):
    splits = [(0, [code], False) for code in range(len(TEXTS))]
    column = Column("it's a:b #1 年齡", "category", TEXTS)
    model = chain_model([column], splits, classes=(*TEXTS, "other"))
    database.load(pd.DataFrame({column.name: [*TEXTS, "unseen"]}))
    expression = to_sql(model, database.dialect, exact_text=exact_text)
    assert database.select(expression) == [*TEXTS, "other"]


@pytest.mark.parametrize("max_nesting", [1, 2])
def test_tests_are_joined_past_the_nesting_limit(database, monkeypatch, max_nesting):
    monkeypatch.setattr(DIALECTS[database.dialect], "max_nesting", max_nesting)
    model, frame = case("tree")
    database.load(frame)
    expression = to_sql(model, database.dialect, result="leaf")
    assert " AND " in expression
    assert database.select(expression) == leaves(model, frame)[:, 0].tolist()


def test_the_tied_case_has_ties():
    shares = means(*case("tied votes"))
    assert ((shares == shares.max(axis=1, keepdims=True)).sum(axis=1) > 1).mean() > 0.3


def test_nan_is_missing(database):
    model = number_chain([0.0, 1.0, 2.0, 3.0, 4.0])
    if database.dialect == "spark":  # which has no UPDATE
        database.connection.sql("SELECT 0 row_id, double('NaN') x").createOrReplaceTempView("t")
    else:
        database.load(pd.DataFrame({"x": [9.0]}))
        nan = "9e999 - 9e999" if database.dialect == "sqlite" else "'NaN'"
        database.connection.execute(f"UPDATE t SET x = {nan}")
    assert database.select(to_sql(model, database.dialect, result="leaf")) == [7]


@pytest.mark.parametrize("classes", [(False, True), (-1.0, 2.0), (date(2020, 1, 1), date.max)])
def test_labels_keep_their_type(database, classes):
    database.load(pd.DataFrame({"x": [0, 1]}))
    if database.dialect == "sqlite" and isinstance(classes[0], date):
        expected = list(map(str, classes))
    else:
        expected = list(classes)
    assert (
        database.select(to_sql(number_chain([0.5], classes=classes), database.dialect)) == expected
    )


def test_more_classes_than_a_function_takes_arguments(database):
    splits = [(0, cut + 0.5, False) for cut in range(129)]
    model = chain_model([Column("x", "number")], splits[:1], splits[2:4], classes=range(130))
    frame = pd.DataFrame({"x": np.arange(10)})
    database.load(frame)
    assert [database.select(to_sql(model, database.dialect))] == predictions(model, frame)


def test_the_longest_forest_runs_and_a_longer_one_is_refused(database):
    stumps = random_model(0, n_trees=DIALECTS[database.dialect].max_trees, n_splits=1, n_classes=2)
    frame = as_frame(random_rows(0, 20))
    database.load(frame)
    assert [database.select(to_sql(stumps, database.dialect))] == predictions(stumps, frame)
    longer = replace(stumps, forest=join([stumps.forest, stumps.forest.select(0, 1)]))
    with pytest.raises(ValueError, match="nested too deeply"):
        to_sql(longer, database.dialect)


def test_a_longer_forest_of_values_is_added_in_groups(database):
    stumps = random_model(0, n_trees=1001, n_splits=1, n_classes=None)
    frame = as_frame(random_rows(0, 20))
    database.load(frame)
    found = database.select(to_sql(stumps, database.dialect))
    np.testing.assert_allclose([found], predictions(stumps, frame), rtol=0, atol=1e-12)


def test_columns_can_be_renamed_and_an_absent_one_is_an_error(database):
    database.load(pd.DataFrame({"width": [0, 1]}))
    model = number_chain([0.5])
    assert database.select(to_sql(model, database.dialect, columns={"x": "width"})) == ["no", "yes"]
    with pytest.raises(Exception, match=r"(?i)column"):
        database.select(to_sql(model, database.dialect))


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (random_model(0, fractional=True), {}, "down every branch"),
        (random_model(0), {"dialect": "oracle"}, "dialect must be"),
        (random_model(0), {"result": "probability"}, "label must be"),
        (random_model(0), {"label": 1}, "result='probability'"),
        (random_model(0), {"columns": {"z": "x"}}, "'z'"),
        (random_model(0), {"columns": {"x": "Y"}}, "cannot tell its name"),
        (random_model(0, n_trees=2), {"result": "leaf"}, "Pick one, with tree=0 to 1"),
        (random_model(0, n_classes=None), {"result": "probability"}, "regressor"),
        (case("two outputs")[0], {}, "output must be"),
        (case("duration")[0], {"dialect": "sqlite"}, "'v'.*duration_unit"),
        (case("duration")[0], {"dialect": "snowflake"}, "'v'.*duration_unit"),
        (case("duration")[0], {"dialect": "bigquery"}, "'v'.*duration_unit"),
        (random_model(0), {"dialect": "spark", "columns": {"x": "${env:HOME}"}}, "'x'.*variable"),
        (random_model(0), {"dialect": "spark", "columns": {"x": "É", "y": "é"}}, "cannot tell"),
        (random_model(0), {"dialect": "snowflake", "columns": {"x": "a" * 256}}, "'x'.*255"),
        (random_model(0), {"dialect": "bigquery", "columns": {"x": "a" * 301}}, "'x'.*300"),
        *[
            (random_model(0), {"dialect": "bigquery", "columns": {"x": name}}, "'x'.*none of")
            for name in ("a.b", "a`b", "a\\", "age (years)")
        ],
        (number_chain([0.5], classes=("é" * 500_000, "a")), {"dialect": "bigquery"}, "length"),
        (number_chain([0.5], classes=("\0", "a")), {"dialect": "spark"}, "NUL"),
        (number_chain([0.5], classes=(1, "a")), {}, "mixed types"),
        (chain_model([Column("c", "category", (1, "a"))], [(0, [0], 0)]), {}, "'c'.*one SQL type"),
        (chain_model([Column("c", "category", ((1,), (2,)))], [(0, [0], 0)]), {}, "'c'.*tuple"),
        (chain_model([Column("c", "category", ("\0", "a"))], [(0, [0], 0)]), {}, "'c'.*NUL"),
    ],
)
def test_refusals(model, options, reason):
    with pytest.raises(ValueError, match=reason):
        to_sql(model, **options)


@pytest.mark.parametrize(
    ("home", "limit"),
    [(sql, "MAX_NODES"), (sql_writer, "MAX_CHARACTERS"), (DIALECTS["duckdb"], "max_tests")],
)
def test_size_limits(monkeypatch, home, limit):
    monkeypatch.setattr(home, limit, 2)
    with pytest.raises(ValueError, match=r"limit.*to_onnx"):
        to_sql(random_model(0))

"""What real databases and ONNX Runtime can load, with their default settings."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

import treeforge as tf
from tests.export.conftest import Database
from tests.export.models import case, chain_model, number_chain, predictions
from tests.export.test_onnx import run
from treeforge.data.schema import Column
from treeforge.export import onnx_inputs, onnx_trees, to_onnx, to_sql
from treeforge.model.packing import pack

PLANS = chain_model([Column("c", "category", ("a", "B", "gone"))], [(0, [0, 2], False)])


def test_a_real_column_scores_as_its_fetched_rows_do(postgresql):
    database, model = Database("postgresql", postgresql), number_chain([0.1, 0.7])
    database.load(pd.DataFrame({"x": np.float32([0.1, 0.7, 0.8])}))
    assert database.select("x") == [0.1, 0.7, 0.8]
    assert database.select(to_sql(model, "postgresql")) == ["no", "yes", "no"]


@pytest.mark.parametrize("exact_text", [False, True])
def test_an_enum_may_lack_a_category(database, exact_text):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no enums")
    database.load(pd.DataFrame({"text": ["a", "B"]}))
    database.connection.execute(f"CREATE TYPE plan_{exact_text} AS ENUM ('a', 'B')")
    database.connection.execute(f"ALTER TABLE t ADD COLUMN c plan_{exact_text}")
    database.connection.execute(f"UPDATE t SET c = text::plan_{exact_text}")
    assert database.select(to_sql(PLANS, database.dialect, exact_text=exact_text)) == ["no", "yes"]


def test_a_columns_collation_does_not_change_the_match(database):
    if database.dialect == "postgresql":
        pytest.skip("its collations that ignore case need ICU")
    model = chain_model([Column("c", "category", ("a", "A"))], [(0, [1], False)])
    database.connection.execute("CREATE TABLE t (row_id INTEGER, c TEXT COLLATE NOCASE)")
    database.connection.execute("INSERT INTO t VALUES (0, 'a'), (1, 'A')")
    assert database.select(to_sql(model, database.dialect)) == ["yes", "no"]


def test_a_small_model_with_exact_text_can_be_a_generated_column(database):
    columns = [Column("x", "number"), *PLANS.schema.columns]
    model = chain_model(columns, [(0, 0.5, False), (1, [0], False)])
    expression = to_sql(model, database.dialect, exact_text=True)
    stored = "STORED" * (database.dialect == "postgresql")
    database.connection.execute("DROP TABLE IF EXISTS t")
    database.connection.execute(
        "CREATE TABLE t (row_id INTEGER, x REAL, c TEXT, "
        f"label TEXT GENERATED ALWAYS AS ({expression}) {stored})"
    )
    database.connection.execute("INSERT INTO t (row_id, x, c) VALUES (0, 0, 'a'), (1, 1, 'a')")
    assert database.select("label") == ["no", "yes"]


def test_postgresql_sees_no_reason_to_compile_a_forest(postgresql):
    (model, frame), database = case("forest"), Database("postgresql", postgresql)
    database.load(pd.concat([frame] * 100))
    postgresql.execute("ANALYZE t")
    plan = postgresql.execute(f"EXPLAIN (FORMAT JSON) SELECT {to_sql(model, 'postgresql')} FROM t")
    limit = float(postgresql.execute("SHOW jit_above_cost").fetchone()[0])
    assert plan.fetchone()[0][0]["Plan"]["Total Cost"] < limit / 10


@pytest.mark.parametrize("name", ["datetime", "zoned"])
def test_infinite_times_lie_beyond_all_others(database, name):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no type for times")
    model, frame = case(name)
    database.load(frame[:2])
    for row, value in enumerate(("-infinity", "infinity")):
        database.connection.execute(f"UPDATE t SET v = '{value}' WHERE row_id = {row}")
    for tree in (0, 1):
        ends = [1, model.tree(tree).node_count - 1]
        assert database.select(to_sql(model, database.dialect, result="leaf", tree=tree)) == ends


def test_duckdb_reads_zoned_nanoseconds_and_keeps_the_order_of_rows():
    with duckdb.connect() as connection:
        database, (model, frame) = Database("duckdb", connection), case("zoned")
        database.load(frame.assign(v=frame["v"].dt.as_unit("ns")))
        assert [database.select(to_sql(model))] == predictions(model, frame)
        model, frame = case("forest")
        database.load(frame := pd.concat([frame] * 20))
        rows = connection.execute(f"SELECT {to_sql(model)} FROM t").fetchall()
        assert [[label for (label,) in rows]] == predictions(model, frame)


def test_the_deepest_nesting_parses(database):
    X = pd.DataFrame({"x": np.arange(1024.0), "c": ["“a” - b's", "z"] * 512})
    y = np.unpackbits(np.arange(1024, dtype=">u2").view(np.uint8)).reshape(-1, 16).sum(1) % 3
    tree = tf.DecisionTreeRegressor().fit(X, X["x"] // 2 + (X["c"] == "z") / 2).model_
    shares = np.eye(3)[np.resize(y, tree.tree().node_count)]
    member = replace(tree.tree(), flat_value=shares, n_classes=np.array([3]))
    model = replace(tree, forest=pack([member] * 2, "gini"), classes=(np.arange(3),))
    database.load(X)
    assert [database.select(to_sql(model, database.dialect))] == predictions(model, X)


def test_onnx_loads_a_node_of_20000_branches():
    names = [f"k{k}" for k in range(20_000)]
    model = tf.DecisionTreeRegressor(categorical_split="multiway", categorical_features=["c"])
    model.fit(pd.DataFrame({"c": names}), np.arange(20_000))
    assert len(model.tree_.children_of(0)) == 20_000
    X = pd.DataFrame({"c": [*names[::7], "other", None]})
    found = run(to_onnx(model), onnx_inputs(model, X))["prediction"]
    np.testing.assert_array_equal(found, model.predict(X))


def test_onnx_loads_the_deepest_tree_and_refuses_a_deeper_one():
    cuts, X = np.arange(onnx_trees.MAX_DEPTH + 1.0), pd.DataFrame({"x": [0, 1, 1e9]})
    model = number_chain(cuts[:-1])
    found = run(to_onnx(model), onnx_inputs(model, X))["prediction"]
    assert [found.tolist()] == predictions(model, X)
    with pytest.raises(ValueError, match="Set max_depth"):
        to_onnx(number_chain(cuts))


def test_runtimes_before_1_24_are_shut_out():
    assert to_onnx(PLANS).ir_version > 11  # the last that 1.23 reads

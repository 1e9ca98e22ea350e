"""The SQL in a real, local Spark. Its tests are all here, so that they share one session."""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treeforge as tf
from tests.export.conftest import Database
from tests.export.every_database import *  # noqa: F403
from tests.export.models import chain_model, predictions
from tests.export.test_sql import (  # noqa: F401
    test_more_classes_than_a_function_takes_arguments,
    test_the_longest_forest_runs_and_a_longer_one_is_refused,
)
from tests.export.test_targets import test_the_deepest_nesting_parses  # noqa: F401
from treeforge.data.schema import Column
from treeforge.export import to_sql

pyspark = pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Java is not installed", allow_module_level=True)


class Spark(Database):
    def load(self, frame):
        table = pa.Table.from_pandas(frame.assign(row_id=range(len(frame))), preserve_index=False)
        if pa.time64("us") in table.schema.types:  # most versions have no TIME
            table = table.set_column(0, "v", table["v"].cast(pa.string()))
        schema = pyspark.sql.pandas.types.from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        self.connection.createDataFrame(table, schema).createOrReplaceTempView("t")

    def select(self, expression):
        return self.select_each([expression])[0]

    def select_each(self, expressions):
        listed = ", ".join(f"{expression} AS r{k}" for k, expression in enumerate(expressions))
        rows = sorted(self.connection.sql(f"SELECT row_id, {listed} FROM t").collect())
        return list(map(list, zip(*rows, strict=True)))[1:]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": folder,
        "spark.sql.warehouse.dir": folder / "warehouse",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # starts fast
        # Evaluate as for a stored table, and fail if generated code does not compile.
        "spark.sql.optimizer.excludedRules": (
            "org.apache.spark.sql.catalyst.optimizer.ConvertToLocalRelation"
        ),
        "spark.sql.codegen.fallback": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()
    yield Spark("spark", session)
    session.stop()


def view(database, rows):
    database.connection.sql(f"SELECT * FROM VALUES {rows} t(row_id, v)").createOrReplaceTempView(
        "t"
    )


def test_a_large_forest_runs(database):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
    X["kind"] = rng.choice(list("pqrs"), 400)
    model = tf.RandomForestRegressor(20, min_samples_leaf=1).fit(X, rng.normal(size=400))
    expression = to_sql(model, "spark")
    assert expression.count("WHEN") > 4000
    database.load(X)
    assert database.select(expression) == model.predict(X).tolist()


def test_a_columns_collation_does_not_change_the_match(database):
    model = chain_model([Column("v", "category", ("a", "A"))], [(0, [1], False)])
    view(database, "(0, 'a' COLLATE UTF8_LCASE), (1, 'A' COLLATE UTF8_LCASE)")
    expressions = [to_sql(model, "spark", exact_text=exact) for exact in (False, True)]
    assert database.select_each(expressions) == [["yes", "no"]] * 2


def test_negative_zero_is_in_a_long_list_that_has_zero(database):
    column = Column("v", "category", tuple(np.arange(30.0).tolist()))
    model, frame = chain_model([column], [(0, list(range(15)), False)]), {"v": [-0.0, 0.0, 20.0]}
    database.load(pd.DataFrame(frame))
    assert [database.select(to_sql(model, "spark"))] == predictions(model, pd.DataFrame(frame))


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMP_NTZ"])
def test_a_time_without_a_zone_is_read_as_the_session_shows_it(database, kind):
    times = ["2024-03-10 01:59:59", "2024-03-10 03:00:00"]  # the clocks skip the split
    model = tf.DecisionTreeClassifier().fit(pd.DataFrame({"v": pd.to_datetime(times)}), [0, 1])
    view(database, f"(0, {kind} '{times[0]}'), (1, {kind} '{times[1]}')")
    assert database.select(to_sql(model, "spark")) == [0, 1]


def test_names_are_not_read_as_fields_or_as_our_variables(database):
    names = ["a.b", "_cells", "c0", "$x {y}", "two\nlines"]
    columns = [*(Column(name, "number") for name in names), Column("v", "category", ("p", "q"))]
    model = chain_model(columns, [*((k, 0.5, False) for k in range(5)), (5, [0], False)])
    frame = pd.DataFrame(1 - np.eye(6, 5), columns=names).assign(v="p")
    database.load(frame)
    assert [database.select(to_sql(model, "spark"))] == predictions(model, frame)

"""Snowflake's and BigQuery's SQL, as sqlglot parses it and translates it for DuckDB."""

import re

import duckdb
import pandas as pd
import pytest
import sqlglot
from sqlglot import exp

from tests.export.conftest import Database
from tests.export.every_database import *  # noqa: F403
from tests.export.models import number_chain
from treeforge.export import to_sql


def mended(node, dialect):
    """Two things whose meaning sqlglot's translation loses."""
    if isinstance(node, exp.JSONExtract):  # through JSON, an OBJECT's text would keep its quotes
        return exp.Dot.build([node.this, exp.to_identifier(node.expression.expressions[-1].name)])
    is_decimal = isinstance(node, exp.Literal) and re.fullmatch(r"\d+\.\d+", node.name)
    if dialect == "bigquery" and is_decimal and not node.is_string:  # 0.1 is a double there
        node.set("this", node.name + "e0")
    return node


class Translated(Database):
    def load(self, frame):
        durations = frame.select_dtypes("timedelta")
        ticks = {
            name: (cells / pd.Timedelta(1, "us")).astype("Int64")
            for name, cells in durations.items()
        }
        Database("duckdb", self.connection).load(frame.assign(**ticks))

    def select(self, expression):
        query = sqlglot.parse_one(f"SELECT {expression}", self.dialect)
        tree = query.transform(mended, self.dialect, copy=False).selects[0]
        return super().select(tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE))


@pytest.fixture(params=["snowflake", "bigquery"])
def database(request):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/Lima'")
        yield Translated(request.param, connection)


@pytest.mark.parametrize(
    ("dialect", "test"),
    [
        # A bare 0.1 is a decimal in Snowflake, where NaN equals itself. In BigQuery, neither holds.
        ("snowflake", """NULLIF("x"::DOUBLE, 'NaN'::DOUBLE) <= '0.1'::DOUBLE"""),
        ("bigquery", "IF(IS_NAN(CAST(`x` AS FLOAT64)), NULL, CAST(`x` AS FLOAT64)) <= 0.1"),
    ],
)
def test_the_spellings_that_duckdb_would_forgive(dialect, test):
    expression = to_sql(number_chain([0.1], classes=("it's\n", "b")), dialect)
    assert test + r" THEN 'it\'s\u000a'" in expression

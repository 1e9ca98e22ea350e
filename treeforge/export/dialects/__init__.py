"""What differs between databases: quoting, exact numbers, times and limits."""

from treeforge.export.dialects.base import DURATION_UNITS, Dialect
from treeforge.export.dialects.bigquery import BigQuery
from treeforge.export.dialects.duckdb import DuckDB
from treeforge.export.dialects.postgresql import PostgreSQL
from treeforge.export.dialects.snowflake import Snowflake
from treeforge.export.dialects.spark import Spark
from treeforge.export.dialects.sqlite import SQLite

__all__ = ["DIALECTS", "DURATION_UNITS", "Dialect"]

DIALECTS: dict[str, type[Dialect]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgresql": PostgreSQL,
    "postgres": PostgreSQL,
    "spark": Spark,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
}

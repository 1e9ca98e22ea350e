"""What differs between databases: quoting, exact numbers, times and limits."""

from treeforge.export.dialects.base import Dialect
from treeforge.export.dialects.duckdb import DuckDB
from treeforge.export.dialects.postgresql import PostgreSQL
from treeforge.export.dialects.sqlite import DURATION_UNITS, SQLite

__all__ = ["DIALECTS", "DURATION_UNITS", "Dialect"]

DIALECTS = {"sqlite": SQLite, "duckdb": DuckDB, "postgresql": PostgreSQL, "postgres": PostgreSQL}

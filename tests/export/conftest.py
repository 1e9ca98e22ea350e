"""Real databases to run the exported SQL in."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pytest


@pytest.fixture(scope="session")
def postgresql():
    """A throw-away server with default planner settings, on a socket of its own."""
    found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    binaries = next((Path(path).resolve().parent for path in found if path), None)
    if binaries is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    # Not pytest's folder: other users cannot enter it, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            settings = {"host": folder, "port": 5432, "user": "tester", "dbname": "postgres"}
            with psycopg.connect(**settings, autocommit=True) as connection:
                connection.execute("SET TIME ZONE 'America/Lima'")
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame):
        """Store the frame as table t, with NULL for every missing value."""
        frame = frame.assign(row_id=range(len(frame)))
        self.connection.execute("DROP TABLE IF EXISTS t")
        if self.dialect == "sqlite":
            times = frame.select_dtypes("timedelta")
            ticks = {c: times[c].dt.as_unit("us").astype("int64").astype("Int64") for c in times}
            ticks = {c: values.mask(times[c].isna()) for c, values in ticks.items()}
            frame.assign(**ticks).to_sql("t", self.connection, index=False)
            return
        import pyarrow as pa

        table = pa.Table.from_pandas(frame, preserve_index=False)
        if self.dialect == "duckdb":
            self.connection.from_arrow(table).create("t")
            return
        types = map(str, duckdb.from_arrow(table).types)
        renamed = {
            "DOUBLE": "float8",
            "FLOAT": "real",
            "BLOB": "bytea",
            "TIMESTAMP_NS": "timestamp",
        }
        columns = (
            '"{}" {}'.format(name.replace('"', '""'), renamed.get(kind, kind))
            for name, kind in zip(frame.columns, types, strict=True)
        )
        self.connection.execute(f"CREATE TABLE t ({', '.join(columns)})")
        with self.connection.cursor().copy("COPY t FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(row.values())

    def select(self, expression):
        rows = self.connection.execute(f"SELECT {expression} FROM t ORDER BY row_id").fetchall()
        return [value for (value,) in rows]

    def select_each(self, expressions):
        return list(map(self.select, expressions))


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        yield Database("postgresql", request.getfixturevalue("postgresql"))
        return
    connection = {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
    yield Database(request.param, connection)
    connection.close()

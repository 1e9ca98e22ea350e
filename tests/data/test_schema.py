import json
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from treeforge.data.schema import UNSEEN, Column, Schema, scalar_from_json, scalar_to_json

SCALARS = [
    *("O'Brien", "年齡", "", 7, 2**80, True, 0.1, float("inf"), Decimal("1.10"), Fraction(1, 3)),
    *(date(2024, 2, 29), datetime(2024, 1, 1, 1, 2, 3, 4), datetime(2024, 1, 1, tzinfo=UTC)),
    *(time(1, 2), timedelta(-1, 5, 7), b"\xff", ("a", (1, 2.5)), UUID(int=5)),
]


def through_json(data):
    return json.loads(json.dumps(data, allow_nan=False))


@pytest.mark.parametrize("value", SCALARS, ids=repr)
def test_scalars_survive_json(value):
    restored = scalar_from_json(through_json(scalar_to_json(value)))
    assert (type(restored), restored) == (type(value), value)


def test_schema_survives_json_and_pickle():
    mixed = Column(("a", 1), "category", tuple(SCALARS))
    schema = Schema((mixed, Column(3, "datetime", time_zone="Asia/Tokyo")), named=True)
    assert mixed.codes
    for copy in (
        Schema.from_json(through_json(schema.to_json())),
        pickle.loads(pickle.dumps(schema)),
    ):
        assert copy == schema
        assert [copy.columns[0].encode_value(v) for v in SCALARS] == list(range(len(SCALARS)))


@pytest.mark.parametrize(
    "columns",
    [
        None,
        [],
        ["a"],
        [{"name": "a"}],
        [{"name": "a", "kind": "colour"}],
        [{"name": "a", "kind": "number"}] * 2,
        [{"name": "a", "kind": "number", "categories": [1]}],
        [{"name": "a", "kind": "category", "categories": "xy"}],
        [{"name": "a", "kind": "category", "categories": [1, 1.0]}],
        [{"name": "a", "kind": "category", "categories": [None]}],
        [{"name": "a", "kind": "category", "categories": [{"Decimal": "x"}]}],
        [{"name": "a", "kind": "datetime", "time_zone": 3}],
    ],
)
def test_damaged_json_is_refused(columns):
    with pytest.raises(ValueError, match="Invalid schema"):
        Schema.from_json({"named": True, "columns": columns})


@pytest.mark.parametrize("kind", ["number", "datetime", "duration", "category", "ordered"])
def test_every_missing_value_is_nan(kind):
    values = [
        None,
        np.nan,
        np.float32("nan"),
        pd.NA,
        pd.NaT,
        np.datetime64("NaT", "s"),
        Decimal("NaN"),
    ]
    assert np.isnan([Column("a", kind).encode_value(value) for value in values]).all()


def test_unseen_values():
    assert Column("a", "category", ("x",)).encode_value("y") == UNSEEN
    assert np.isnan(Column("a", "ordered", ("x",)).encode_value("y"))


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (Column("a", "number"), 0.1),
        (Column("a", "boolean"), True),
        (Column("a", "ordered", ("low", "high")), "high"),
        (Column("a", "duration"), timedelta(hours=-3)),
        (Column("a", "datetime", date_only=True), date(1969, 7, 20)),
        (Column("a", "datetime", time_zone="Asia/Tokyo"), datetime(2024, 1, 1, tzinfo=UTC)),
        (Column("a", "datetime", time_zone="+01:00"), datetime(2024, 1, 1, tzinfo=UTC)),
    ],
)
def test_decoding_undoes_encoding(column, value):
    assert column.decode_value(column.encode_value(value)) == value


def test_arrays_and_single_values_need_no_frame_library():
    script = """
import sys, numpy
from treeforge.data import schema, source, targets
X = numpy.ones((2, 2))
source.bind(source.infer_schema(X), X).block(0, 2)
targets.encode_classes(numpy.arange(2))
schema.Column("a", "category", ("x",)).encode_value("y")
print([name for name in ("pandas", "pyarrow", "sklearn") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"

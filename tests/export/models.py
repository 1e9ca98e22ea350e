"""Hand-made models that stretch the exports, each with a frame to run it on."""

from dataclasses import replace
from datetime import date, time
from functools import cache

import numpy as np
import pandas as pd

from tests.random_trees import LEVELS, as_frame, random_model, random_rows, random_tree
from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind, infer_schema
from treeforge.kernels.trees import LEAF, SUBSET, THRESHOLD
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.tree import Tree
from treeforge.predict.predictor import predict_source, predictor_of

HOSTILE = ("O'Brien", 'say "hi"', "back\\", "<b>&amp;", "$5 to $9 %s", "two\nlines", "'); --")
NAMES = ("distance, km", "年齡", 'a "b" `c`', "age (years) <&>\\")


def chain(splits, n_features=1, n_classes=2):
    """A split is (feature, threshold or codes, whether NaN goes left). Left children are leaves."""
    n = 2 * len(splits) + 1
    feature, left, missing = (np.full(n, fill, np.int32) for fill in (-2, -1, -1))
    threshold, kind, levels = np.full(n, -2.0), np.full(n, LEAF, np.uint8), [[]] * n
    for node, (column, test, missing_left) in zip(range(0, n, 2), splits, strict=False):
        feature[node], left[node], missing[node] = column, node + 1, node + 2 - missing_left
        if isinstance(test, list):
            kind[node], threshold[node], levels[node] = SUBSET, np.nan, test
        else:
            kind[node], threshold[node] = THRESHOLD, test
    counts = np.eye(n_classes)[np.arange(n) // 2 % n_classes]
    for node in range(n - 3, -1, -2):
        counts[node] = counts[node + 1] + counts[node + 2]
    rows = counts.sum(axis=1)
    return Tree(
        *(feature, threshold, left, np.where(left < 0, left, left + 1), counts / rows[:, None]),
        *(kind, missing, np.cumsum([0, *map(len, levels)])),
        np.array([code for codes in levels for code in codes], np.int32),
        *(rows.astype(np.int32), rows, np.zeros(n), np.array([n_classes]), n_features),
    )


def chain_model(columns, *trees, classes=("no", "yes")):
    forest = pack([chain(splits, len(columns), len(classes)) for splits in trees], "gini")
    return Model(Schema(tuple(columns), True), forest, (np.array(classes, object),))


def number_chain(cuts, **options):
    splits = [(0, cut, k == 3) for k, cut in enumerate(cuts)]
    return chain_model([Column("x", "number")], splits, **options)


def neighbours(cuts):
    return np.concatenate([np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf), [np.nan]])


def _random(seed, **options):
    return random_model(seed, **options), as_frame(random_rows(seed, 400))


def _hostile():
    model, frame = _random(5, n_trees=3, n_splits=20)
    columns = [
        replace(column, name=name, categories=HOSTILE if column.is_coded else ())
        for column, name in zip(model.schema.columns, NAMES, strict=True)
    ]
    frame = frame.replace(dict(zip(LEVELS, HOSTILE, strict=True))).set_axis(NAMES, axis=1)
    return Model(Schema(tuple(columns), True), model.forest, (np.array(HOSTILE[:3]),)), frame


def _two_outputs(classes, hard_voting=False):
    model, frame = _random(6)
    trees = []
    for seed in range(3):
        tree = random_tree(np.random.default_rng(seed), 10, 2 if classes else 1)
        second = np.eye(3)[np.arange(tree.node_count) % 3] if classes else tree.flat_value**2
        widths = np.array([2, 3] if classes else [1, 1])
        trees.append(
            replace(tree, flat_value=np.hstack([tree.flat_value, second]), n_classes=widths)
        )
    forest = pack(trees, "gini" if classes else "squared_error")
    return Model(model.schema, forest, classes, hard_voting), frame


def _floats():
    rng = np.random.default_rng(0)
    anywhere = rng.normal(size=60) * 10.0 ** rng.integers(-307, 307, 60)
    edges = [-np.inf, 0, 5e-324, 1e-7, 0.1 + 0.2, 1700000000.5, 2.0**53, 1e22, 1.35e308]
    cuts = np.unique([*anywhere, *rng.normal(size=60), *rng.normal(size=60).round(6), *edges])
    return number_chain(cuts), pd.DataFrame({"x": neighbours(cuts)})


def _deep():
    return number_chain(np.arange(1499) + 0.5), pd.DataFrame({"x": np.arange(1500.0)})


def _typed(values, as_category=False, strangers=()):
    """Trees that cut a column at and between all its values, with NaN going either way."""
    frame = pd.DataFrame({"v": values})
    schema = infer_schema(frame, ["v"] if as_category else "from_dtype")
    cells = bind(schema, frame).dense()[:, 0]
    cells = np.unique(cells[~np.isnan(cells)])
    tests = sorted({*cells.tolist(), *(cells[1:] / 2 + cells[:-1] / 2).tolist()})
    if schema.columns[0].kind == "category":
        tests = [[code] for code in range(len(cells))]
    trees = [[(0, test, missing_left) for test in tests] for missing_left in (True, False)]
    model = chain_model(schema.columns, *trees, [(0, np.inf, False)], classes=(3, 5, 8))
    if strangers:
        frame = pd.DataFrame({"v": pd.Series([*frame["v"].tolist(), *strangers], dtype=object)})
    return model, frame


_TIMES = pd.to_datetime(
    [
        *("1969-12-31 23:59:59.999999", "1970-01-01", "2024-02-29 11:59:59.9996", None),
        *("2024-02-29 12:00", "2024-02-29 12:00:00.000001", "2024-02-29 12:00:00.000002"),
    ],
    format="ISO8601",
).as_unit("us")
_FAR = np.datetime64("9000-01-01", "us") + np.arange(0, 100, 4)
_DATES = [date(1960, 1, 1), date(2024, 2, 28), date(2024, 2, 29), None]
_SIZES = pd.Categorical(["S", "M", "L", "XL", None], ["S", "M", "L", "XL"], ordered=True)

_MAKERS = {
    "tree": lambda: _random(0, n_splits=40),
    "forest": lambda: _random(1, n_trees=7, n_splits=25),
    "two classes": lambda: _random(2, n_trees=4, n_classes=2),
    "tied votes": lambda: _random(3, n_trees=2, n_classes=4, hard_voting=True),
    "regression": lambda: _random(4, n_trees=9, n_classes=None),
    "constant": lambda: _random(0, n_trees=2, n_splits=0),
    "two outputs": lambda: _two_outputs((np.array(["p", "q"]), np.arange(3)), hard_voting=True),
    "two values": lambda: _two_outputs(None),
    "hostile": _hostile,
    "floats": _floats,
    "deep": _deep,
    "float32": lambda: _typed(np.array([0.1, 0.2, 0.7, np.nan], np.float32)),
    "large integers": lambda: _typed(2**53 + np.arange(-2, 8)),
    "boolean": lambda: _typed(pd.array([True, False, None])),
    "ordered": lambda: _typed(_SIZES, strangers=["XXL"]),
    "date": lambda: _typed(_DATES),
    "datetime": lambda: _typed(_TIMES),
    "far datetime": lambda: _typed(_FAR),
    "zoned": lambda: _typed(_TIMES.tz_localize("UTC").tz_convert("Asia/Kolkata")),
    "duration": lambda: _typed(_TIMES - _TIMES[4]),
    "time of day": lambda: _typed([time(0), time(9, 30), time(9, 30, 0, 1), time.max, None]),
    "integer categories": lambda: _typed(pd.array([7, -1, 30, None]), True, [8]),
    "long categories": lambda: _typed([2**60, 2**60 + 1], True, [2**60 + 2]),
    "float categories": lambda: _typed([0.1, 0.1 + 0.2, 0.0, None], True, [0.3, -0.0]),
    "boolean categories": lambda: _typed([True, False, None], True),
    "date categories": lambda: _typed(_DATES, True, [date(2000, 1, 1)]),
    "bytes categories": lambda: _typed([b"\0'", b"a", None], True, [b"b"]),
    "many categories": lambda: _typed([f"{k:03}" for k in range(257)], True, ["7", None]),
}
CASES = list(_MAKERS)


@cache
def case(name):
    return _MAKERS[name]()


def means(model, frame):
    return predictor_of(model).answers(bind(model.schema, frame))


def leaves(model, frame):
    return predictor_of(model).leaves(bind(model.schema, frame))


def predictions(model, frame):
    """A list for each output."""
    return predict_source(model, bind(model.schema, frame)).reshape(len(frame), -1).T.tolist()

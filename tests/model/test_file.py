import contextlib
import dataclasses
import datetime
import decimal
import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

from tests.random_trees import as_frame, naive_leaf, random_model, random_rows
from treeforge.data.source import bind
from treeforge.kernels.trees import KIND, LEAF, MULTIWAY, RECORDED, SUBSET, THRESHOLD
from treeforge.model.file import read_model, write_model
from treeforge.model.forest import join
from treeforge.model.validation import validate
from treeforge.predict.predictor import predictor_of

ROWS = random_rows(0, 60)
FRAME = as_frame(ROWS)
KINDS = [{}, {"n_classes": None}, {"hard_voting": True}, {"fractional": True}, {"n_splits": 0}]


def means(model):
    return predictor_of(model).answers(bind(model.schema, FRAME))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.tforge"
    write_model(path, random_model(0, n_trees=2), {"note": np.arange(3)})
    return path


def rewrite(path, changes, method=zipfile.ZIP_DEFLATED):
    """Replace members, with checksums that are right."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)


def header_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("treeforge.json"))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_every_bit_comes_back(tmp_path, kind):
    model = random_model(1, n_trees=4, **kind)
    write_model(tmp_path / "a", model)
    loaded, estimator = read_model(tmp_path / "a")
    assert estimator is None
    assert loaded.schema == model.schema
    for name, array in model.forest.arrays.items():
        assert loaded.forest.arrays[name].tobytes() == array.tobytes(), name
    np.testing.assert_array_equal(means(loaded), means(model))
    write_model(tmp_path / "b", loaded)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "O'Brien", "年齡"]),
        np.array([b"a", b"b", b"c"]),
        np.array([-2, 0, 7], np.int8),
        np.array(["2020", "2021", "2022"], "M8[ns]"),
        np.array([2**70, "a", datetime.date(2020, 1, 1)], object),
    ],
)
def test_classes_keep_their_type(path, labels):
    write_model(path, dataclasses.replace(random_model(0), classes=(labels,)))
    np.testing.assert_array_equal(read_model(path).model.classes[0], labels, strict=True)


def test_extra_state_keeps_its_shape(path):
    state = {
        "weights": {-2: 4.0, "dict": (1, [None, np.inf]), True: decimal.Decimal("1.10")},
        "table": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "empty": np.empty((0, 3)),
        "score": np.nan,
    }
    write_model(path, random_model(0), state)
    loaded = read_model(path).estimator
    np.testing.assert_equal(loaded, state)
    assert loaded["weights"] == state["weights"]


def test_foreign_newer_and_damaged_files_are_told_apart(path, tmp_path):
    other = tmp_path / "other.npz"
    np.savez(other, a=np.arange(3))
    for content in (other.read_bytes(), b"", b"a,b\n1,2\n" * 9):
        other.write_bytes(content)
        with pytest.raises(ValueError, match="not a treeforge model"):
            read_model(other)
    other.write_bytes(pickle.dumps([1]))
    with pytest.raises(ValueError, match="pickle"):
        read_model(other)
    other.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged: its end is cut off"):
        read_model(other)
    rewrite(path, {"treeforge.json": '{"version": 99}'})
    with pytest.raises(ValueError, match="newer treeforge"):
        read_model(path)


def test_a_cut_file_is_refused(path):
    content = path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"damaged|not a treeforge"):
            read_model(path)


def test_an_altered_byte_is_refused_or_changes_nothing(path):
    content, expected = path.read_bytes(), means(read_model(path).model)
    rng, refused = np.random.default_rng(0), 0
    for position in rng.integers(len(content), size=1200):
        altered = bytearray(content)
        altered[position] ^= rng.choice([1 << rng.integers(8), 255])
        path.write_bytes(altered)
        try:
            model = read_model(path).model
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(means(model), expected)
    assert refused > 600


@pytest.mark.parametrize("kind", KINDS[:4])
def test_whatever_passes_validation_walks_as_the_naive_walk_does(kind):
    rng, model = np.random.default_rng(0), random_model(3, n_trees=2, n_splits=6, **kind)
    source, accepted = bind(model.schema, FRAME[:12]), 0
    for _ in range(700):
        arrays = {name: array.copy() for name, array in model.forest.arrays.items()}
        array = arrays[rng.choice(list(arrays))]
        extremes = (
            [np.nan, np.inf, 1e300, 0.5] if array.dtype.kind == "f" else [2**31 - 1, -(2**63)]
        )
        choices = [*range(-2, 16), *extremes * 2, *rng.choice(array, 8)]
        array[rng.integers(len(array))] = np.array(choices[rng.integers(len(choices))]).astype(
            array.dtype
        )
        altered = dataclasses.replace(model, forest=model.forest.with_arrays(arrays))
        try:
            validate(altered)
        except ValueError:
            continue
        accepted += 1
        leaves = predictor_of(altered).leaves(source)
        predictor_of(altered).answers(source)
        for index in range(2):
            with np.errstate(all="ignore"):
                tree = altered.tree(index)
            assert leaves[:, index].tolist() == [naive_leaf(tree, row) for row in ROWS[:12]]
    assert 50 < accepted < 500


def node_of(arrays, kind, number=0):
    return np.flatnonzero(arrays["flags"] & KIND == kind)[number]


def list_of(arrays, kind):
    return int(arrays["threshold"][node_of(arrays, kind)])


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("left", lambda a: node_of(a, THRESHOLD, -1), lambda a: 0, "do not follow"),
        ("left", lambda a: 0, lambda a: len(a["left"]) - 1, "do not follow"),
        ("left", lambda a: 0, lambda a: 2, "no parent"),
        ("feature", lambda a: 0, lambda a: 4, "column"),
        ("feature", lambda a: node_of(a, SUBSET), lambda a: 0, "categories"),
        ("feature", lambda a: node_of(a, THRESHOLD), lambda a: 2, "unordered"),
        ("threshold", lambda a: node_of(a, THRESHOLD), lambda a: np.nan, "NaN"),
        ("threshold", lambda a: node_of(a, SUBSET, 1), lambda a: list_of(a, SUBSET), "shared"),
        ("levels", lambda a: list_of(a, SUBSET), lambda a: 0, "empty"),
        ("levels", lambda a: list_of(a, SUBSET) + 1, lambda a: 2, "out of range"),
        ("levels", lambda a: list_of(a, MULTIWAY) + 2, lambda a: 6, "unsorted"),
        ("flags", lambda a: node_of(a, LEAF), lambda a: LEAF, "flags"),
        ("flags", lambda a: node_of(a, MULTIWAY), lambda a: MULTIWAY, "flags"),
        ("flags", lambda a: node_of(a, SUBSET), lambda a: SUBSET, "statistics"),
        ("weight", lambda a: 1, lambda a: -1, "weight"),
        ("entry_column", lambda a: -1, lambda a: 3, "prediction"),
        ("entry_value", lambda a: 0, lambda a: 5, "prediction"),
        ("node_start", lambda a: 1, lambda a: 2**62, "length"),
    ],
)
def test_each_structural_fault_is_named(name, place, value, message):
    model = random_model(0, n_splits=30)
    arrays = model.forest.arrays
    arrays[name][place(arrays)] = value(arrays)
    with pytest.raises(ValueError, match=message):
        validate(model)


def test_a_fractional_forest_needs_every_record():
    model = random_model(0, n_splits=30, fractional=True)
    model.forest.arrays["flags"][node_of(model.forest.arrays, SUBSET)] ^= RECORDED
    with pytest.raises(ValueError, match="flags"):
        validate(model)


def test_wrong_header_fields_are_refused(path):
    header = header_of(path)
    wrong = ["x", -1, [], [[]], [10**30], {"array": "trees/flags.npy"}, {"objects": [], "shape": 9}]
    changes = [{k: v} for k in header if k != "estimator" for v in wrong if v != header[k]]
    texts = [json.dumps(header | change) for change in changes]
    texts.remove(json.dumps(header | {"criterion": "x"}))  # a user's own
    texts += [json.dumps({k: v for k, v in header.items() if k != name}) for name in header]
    texts.append(json.dumps(header | {"estimator": {"Fraction": "1e99999999"}}))
    texts.append(json.dumps(header | {"classes": [{"objects": [1, None, 2], "shape": [3]}]}))
    for text in [*texts, "[" * 100_000, "[]", "", b"\xff"]:
        rewrite(path, {"treeforge.json": text})
        with pytest.raises(ValueError, match="damaged"):
            read_model(path)


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        npy(np.array([{}], object)),
        npy(np.zeros(3, [("a", "u1")])),
        npy(np.zeros((2, 2), np.uint8)),
        npy(np.full(3, 0.5)),
        npy(np.zeros(3, np.uint8)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"),
        npy(np.zeros(3, np.uint8)).replace(b"(3,)", b"((3,"),
    ],
    ids=["absent", "empty", "pickle", "record", "2-d", "float", "huge", "syntax"],
)
def test_wrong_members_are_refused(path, content):
    rewrite(path, {"trees/left.npy": content})
    with pytest.raises(ValueError, match="damaged"):
        read_model(path)


@pytest.mark.parametrize("declares_its_size", [True, False])
def test_a_bomb_is_refused_without_being_inflated(path, declares_its_size):
    size = 40_000_000
    rewrite(path, {"trees/rows.npy": bytes(size)})
    if not declares_its_size:
        lie = size.to_bytes(4, "little"), (500).to_bytes(4, "little")
        path.write_bytes(path.read_bytes().replace(*lie))
    tracemalloc.start()
    with contextlib.ExitStack() as stack:
        stack.callback(tracemalloc.stop)
        with pytest.raises(ValueError, match="damaged"):
            read_model(path)
        assert tracemalloc.get_traced_memory()[1] < size / 20


def test_other_compression_methods_are_refused(path):
    rewrite(path, {}, zipfile.ZIP_BZIP2)
    with pytest.raises(ValueError, match="compression"):
        read_model(path)


def test_a_repetitive_model_is_not_taken_for_a_bomb(path):
    model = random_model(0)
    model = dataclasses.replace(model, forest=join([model.forest] * 3))
    write_model(path, model, np.zeros(5_000_000))
    assert read_model(path).estimator.shape == (5_000_000,)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_failed_write_keeps_the_old_file(path):
    script = """
import resource, sys
from treeforge.model.file import read_model, write_model
model = read_model(sys.argv[1]).model
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_model(sys.argv[1], model)
"""
    before = path.read_bytes()
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "OSError" in result.stderr.splitlines()[-1]
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]

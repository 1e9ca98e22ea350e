"""Weka's J48 as an oracle, and trees as lists of leaves that can be compared with its."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
EXAMPLES = Path("/usr/share/doc/weka/examples")
needs_weka = pytest.mark.skipif(
    not (shutil.which("java") and JAR.exists()), reason="needs Java and Weka"
)


def _cells(text):
    return [cell.strip().strip("'\"") for cell in text.split(",")]


def read_example(name):
    """One of Weka's files, with its last column as the label."""
    path = EXAMPLES / f"{name}.arff"
    if not path.exists():
        pytest.skip("needs Weka's example files")
    header, body = re.split(r"(?im)^@data", path.read_text())
    kinds = re.findall(r"(?im)^@attribute\s+\S+\s+(\{[^}]*\}|\w+)", header)
    rows = [_cells(line) for line in body.splitlines() if line.strip() and line[0] != "%"]
    table = {}
    for index, (kind, cells) in enumerate(zip(kinds, zip(*rows, strict=True), strict=True)):
        if kind[0] == "{":
            levels = _cells(kind[1:-1])
            codes = [-1 if cell == "?" else levels.index(cell) for cell in cells]
            table[f"x{index}"] = pd.Categorical.from_codes(codes, levels)
        else:
            table[f"x{index}"] = [np.nan if cell == "?" else float(cell) for cell in cells]
    frame = pd.DataFrame(table)
    return frame.iloc[:, :-1], frame.iloc[:, -1].cat.codes.to_numpy()


def _write_arff(path, X, y):
    lines, table = ["@relation table"], X.assign(y=pd.Categorical(y))
    for name, column in table.items():
        kind = "numeric"
        if column.dtype == "category":
            kind = "{" + ",".join(map(str, range(len(column.cat.categories)))) + "}"
            table[name] = column.cat.codes.astype("Int64").mask(column.isna())
        lines.append(f"@attribute {name} {kind}")
    path.write_text(
        "\n".join([*lines, "@data", table.to_csv(header=False, index=False, na_rep="?")])
    )


def j48(folder, X, y, *options):
    """J48's branches as (depth, column, operator, value, weight if a leaf)."""
    _write_arff(folder / "table.arff", X, y)
    command = ["java", "-cp", JAR, "weka.classifiers.trees.J48", "-t", folder / "table.arff"]
    printed = subprocess.run(
        [*command, "-no-cv", *options], capture_output=True, text=True, check=True
    ).stdout
    pattern = r"(?m)^([| ]*)(\w+) (<=|>|=) ([-\d.E]+)(?:: \d+ \(([\d.]+))?"
    return [
        (bars.count("|"), name, operator, float(value), float(weight or -1))
        for bars, name, operator, value, weight in re.findall(pattern, printed)
    ]


def branches(model):
    """The same list for one of our trees."""
    tree, found, waiting = model.tree_, [], [0]
    while waiting:
        node = waiting.pop()
        waiting.extend(reversed(tree.children_of(node)))
        if node:
            parent = tree.parent[node]
            side, levels = node - tree.left[parent], tree.levels_at(parent)
            test = (
                ("=", levels[side]) if len(levels) else (("<=", ">")[side], tree.threshold[parent])
            )
            weight = tree.weighted_n_node_samples[node] if tree.is_leaf[node] else -1
            name = model.feature_names_in_[tree.feature[parent]]
            found.append((tree.depth[parent], name, *test, weight))
    return found


def assert_same_tree(model, expected):
    found = branches(model)
    assert [branch[:3] for branch in found] == [branch[:3] for branch in expected]
    for column, printed_precision in ((3, 1e-6), (4, 0.0051)):
        ours, theirs = ([branch[column] for branch in side] for side in (found, expected))
        np.testing.assert_allclose(ours, theirs, atol=printed_precision)

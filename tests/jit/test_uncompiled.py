"""Kernels run by Python: a tracer sees their lines, and they compute the bits of machine code."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.processes

FIT = """
import sys
import numpy as np
import treeforge as tf

X = np.random.default_rng(0).integers(0, [5, 999, 40], (40, 3)) / 7
X[::7, 1] = np.nan
model = tf.RandomForestClassifier(2, criterion="entropy", random_state=0, n_jobs=1)
lines = set()

def trace(frame, event, argument):
    if frame.f_globals.get("__name__", "").startswith("treeforge.kernels"):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

sys.settrace(trace if sys.argv[1:] else None)
model.fit(X, X[:, 0] * X[:, 2] > 0.5)
sys.settrace(None)
print(*(member.tree_.impurity.tolist() for member in model.estimators_))
print(model.predict_proba(X).tolist(), list(model.scorer().predict_proba_one(X[0])))
print(len(lines))
"""


def run(*arguments, uncompiled):
    environment = os.environ | {"TREEFORGE_UNCOMPILED": str(int(uncompiled))}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_a_forest_can_be_traced_and_keeps_its_bits():
    *results, n_lines = run("-c", FIT, "trace", uncompiled=True).splitlines()
    assert results == run("-c", FIT, uncompiled=False).splitlines()[:-1]
    assert int(n_lines) > 300

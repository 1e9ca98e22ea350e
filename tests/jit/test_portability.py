"""Every CPU computes the same bits."""

import os
import subprocess
import sys

import llvmlite.binding
import pytest

SCRIPT = """
import hashlib
import numpy as np
from treeforge.predict.predictor import predictor_of
from treeforge import RandomForestClassifier, RandomForestRegressor

rng = np.random.default_rng(0)
X = rng.integers(0, [9, 5000, 400, 3], (5000, 4)) / 7
y = X[:, 0] * X[:, 3] + X[:, 1] / 500 + rng.integers(0, 50, 5000) / 50
X[rng.integers(0, 10, X.shape) == 0] = np.nan
digest = hashlib.sha256()
jobs = (RandomForestRegressor(6), y), (RandomForestClassifier(6), y // 0.5)
for forest, target in *jobs, (RandomForestRegressor(9, max_depth=7), y):
    forest.fit(X, target)
    for array in forest.model_.forest.arrays.values():
        digest.update(array)
    predict = getattr(forest, "predict_proba", forest.predict)
    digest.update(predict(X[:50]).tobytes() + predict(np.tile(X, (4, 1))).tobytes())
    assert vars(predictor_of(forest.model_))["_crown"]
print(digest.hexdigest())
"""


@pytest.mark.processes
def test_models_and_scores_do_not_depend_on_the_instruction_set():
    has_avx2 = llvmlite.binding.get_host_cpu_features().get("avx2", False)
    settings = [{}, {"NUMBA_CPU_NAME": "generic"}]
    settings += [{"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}] * has_avx2
    command = [sys.executable, "-c", SCRIPT]
    digests = [subprocess.check_output(command, env=os.environ | each) for each in settings]
    assert len(set(digests)) == 1

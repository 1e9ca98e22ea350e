"""One model under many threads, in child processes, after Ctrl-C and on a full disk."""

import errno
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import treeforge as tf
from tests.tables import assert_same_trees, mixed_table
from treeforge import threads
from treeforge._jit import cache, machine_code
from treeforge._jit.compile import Kernel
from treeforge.explain import shap_values
from treeforge.kernels.bootstrap import draw_counts
from treeforge.learn import builder

N_THREADS = 12
PATIENCE = 120  # seconds; only a hang takes that long


def at_once(jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs, timeout=PATIENCE))


@pytest.mark.parametrize("estimator", [tf.RandomForestClassifier(8), tf.C45Classifier()], ids=repr)
def test_threads_share_a_model_that_has_never_predicted(estimator, seed):
    X, y = mixed_table(seed, 5000)
    records = X[:200].to_dict("records")

    def jobs(model):
        scorer = model.scorer()
        return [
            lambda: model.predict_proba(X),
            lambda: model.predict(X[:300]),
            lambda: model.apply(X),
            lambda: model.feature_importances_,
            lambda: shap_values(model, X[:8]).values,
            lambda: [scorer.predict_proba_one(row) for row in records],
        ]

    expected = [job() for job in jobs(clone(estimator).fit(X, y))]
    found = at_once(jobs(clone(estimator).fit(X, y)) * 3)
    for result, wanted in zip(found, expected * 3, strict=True):
        assert_array_equal(result, wanted)


def test_fits_on_several_threads_do_not_meet():
    X, y = mixed_table(0, 2000)
    first, *others = at_once([lambda: tf.RandomForestClassifier(8).fit(X, y)] * N_THREADS)
    for other in others:
        assert_same_trees(other, first)


@pytest.mark.processes
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_fits_and_predicts_after_its_parent_did(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {method}")
    X, y = mixed_table(0, 20_000)
    model = tf.RandomForestClassifier(8, n_jobs=2).fit(X, y)
    expected, row = model.predict_proba(X), X.iloc[0].to_dict()
    with multiprocessing.get_context(method).Pool(1) as pool:

        def in_child(function, *args):
            return pool.apply_async(function, args).get(PATIENCE)

        assert_array_equal(in_child(model.predict_proba, X), expected)
        assert_array_equal(in_child(model.scorer().predict_proba_one, row), expected[0])
        assert_same_trees(in_child(clone(model).fit, X, y), model)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("job", ["fit", "predict", "shap"])
def test_ctrl_c_stops_the_work_and_leaves_the_model_usable(job, n_jobs):
    X, y = mixed_table(0, 2000, missing_share=0)
    X = X.to_numpy(float)
    model = tf.RandomForestClassifier(300, n_jobs=n_jobs).fit(X, y)
    expected, _ = model.predict_proba(X), shap_values(model, X[:1])
    many = np.random.default_rng(0).normal(size=(500_000, X.shape[1]))
    endless = np.lib.stride_tricks.sliding_window_view(many.ravel(), X.shape[1])
    work = {
        "fit": lambda: model.fit(many, many[::-1, 0] > 0),
        "predict": lambda: model.predict(endless),
        "shap": lambda: shap_values(model, many),
    }[job]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    threads._end_idle_threads()  # and the others once they are idle
    for thread in threading.enumerate():
        if thread.name.startswith("treeforge"):
            thread.join(PATIENCE)
            assert not thread.is_alive()
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("step", ["storable", "load"])
def test_ctrl_c_waits_until_a_kernel_is_compiled_and_loaded(step, monkeypatch):
    original, steps_ended = getattr(machine_code, step), []

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        steps_ended.append(original(*arguments))
        return steps_ended[0]

    monkeypatch.setattr(machine_code, step, interrupted)
    monkeypatch.setattr(cache, "load", lambda name: None)
    kernel, counts = Kernel(draw_counts._function), np.empty(3)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel(0, 7, np.zeros(3, np.uint8), counts)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    kernel(0, 7, np.zeros(3, np.uint8), counts)
    assert (len(steps_ended), counts.sum()) == (1, 7)


def test_a_full_disk_keeps_the_saved_model(tmp_path, monkeypatch):
    X, path = pd.DataFrame({"x": [0, 1]}), tmp_path / "model"
    tf.DecisionTreeClassifier().fit(X, ["old", "older"]).save(path)

    def refuse(descriptor):  # where disks that buffer writes report it
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OSError, match="No space"):
        tf.DecisionTreeClassifier().fit(X, ["new", "newer"]).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert tf.load(path).predict(X).tolist() == ["old", "older"]


def test_a_fit_that_the_main_thread_only_waits_for_gives_the_same_tree(monkeypatch):
    X, y = mixed_table(0, 20_000)
    expected = tf.DecisionTreeClassifier().fit(X, y)
    monkeypatch.setattr(builder, "_SLOW_NODE_CELLS", 0)
    assert_same_trees(tf.DecisionTreeClassifier().fit(X, y), expected)

import os

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client
from sklearn.base import clone

from tests.clusters import local_cluster
from treeforge import RandomForestClassifier, distributed
from treeforge._jit import cache


def sabotage(client, module, function, survived_calls, mark):
    """The first worker process to call `function` once too often ends on the spot."""

    def install():
        import importlib

        home, calls = importlib.import_module(module), iter(range(10**6))
        original = getattr(home, function)

        def deadly(*args, **kwargs):
            if next(calls) >= survived_calls:
                setattr(home, function, original)
                try:
                    mark.touch(exist_ok=False)
                    os._exit(1)
                except FileExistsError:
                    pass
            return original(*args, **kwargs)

        setattr(home, function, deadly)

    client.run(install)


@pytest.mark.parametrize(("sample_rows", "survived_calls"), [(None, 0), (2000, 1)])
def test_a_worker_lost_while_growing(client, table, tmp_path, sample_rows, survived_calls):
    forest, frame = RandomForestClassifier(8, oob_score=True), dd.from_pandas(table, 4)
    options = {"sample_rows": sample_rows, "groups": 4}
    calm = distributed.fit(clone(forest), frame, "label", **options)
    sabotage(client, "treeforge.distributed.tasks", "grow_in", survived_calls, tmp_path / "x")
    distributed.fit(forest, frame, "label", **options)
    assert (tmp_path / "x").exists()
    assert forest.oob_score_ == calm.oob_score_
    np.testing.assert_array_equal(forest.predict_proba(table), calm.predict_proba(table))


def test_a_worker_lost_while_scoring(client, table, tmp_path):
    forest = RandomForestClassifier(8).fit(table.drop(columns="label"), table["label"])
    sabotage(client, "treeforge.distributed.scoring", "bind", 2, tmp_path / "x")
    shares = distributed.predict_proba(forest, dd.from_pandas(table, 12)).compute()
    assert (tmp_path / "x").exists()
    np.testing.assert_array_equal(shares, forest.predict_proba(table))


def test_workers_that_start_together_on_a_cold_cache(table, tmp_path, monkeypatch):
    table = table[["a", "zip"]].assign(label=table["label"] == "no")
    local = RandomForestClassifier(4).fit(table[["a", "zip"]], table["label"])
    monkeypatch.setenv("TREEFORGE_CACHE_DIR", str(tmp_path))
    with (
        local_cluster() as cluster,
        Client(cluster) as client,
    ):
        forest = distributed.fit(clone(local), dd.from_pandas(table, 4), "label", client=client)
    np.testing.assert_array_equal(forest.predict_proba(table), local.predict_proba(table))
    stored = [path.name for path in (tmp_path / cache.folder().name).iterdir()]
    assert any("grow_depth_first" in name for name in stored)

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone

import treeforge
from tests.clusters import local_cluster
from treeforge import (
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    distributed,
)
from treeforge.distributed import fitting
from treeforge.distributed.pieces import Draw


def partitioned(parts):
    return dd.from_map(lambda k: parts[k], range(len(parts)), meta=parts[-1].iloc[:0])


def with_empty_partitions(table):
    edges = [0, 0, 1000, 2500, 2500, 5900, len(table)]
    return partitioned([table.iloc[edges[k] : edges[k + 1]] for k in range(6)])


def assert_same_model(ours, theirs):
    assert ours.model_.schema == theirs.model_.schema
    for name, array in theirs.model_.forest.arrays.items():
        np.testing.assert_array_equal(ours.model_.forest.arrays[name], array, name)


def test_a_frame_that_fits_gives_the_local_forest(client, table):
    forest = RandomForestClassifier(11, oob_score=True, categorical_features=["zip"])
    local = clone(forest).fit(table.drop(columns="label"), table["label"])
    with pytest.warns(UserWarning, match="never out of bag"):
        assert distributed.fit(forest, with_empty_partitions(table), "label") is forest
    assert_same_model(forest, local)
    assert list(forest.classes_) == ["no", "rare", "yes"]
    assert "gold" in forest.model_.schema.columns[2].categories
    assert (forest.oob_score_, forest.sampling_rate_) == (local.oob_score_, 1)
    np.testing.assert_array_equal(forest.oob_decision_function_, local.oob_decision_function_)


def test_weights_and_several_targets(client, table):
    table = table.assign(w=np.arange(len(table)) % 3, twice=2 * table["a"])
    forest, targets = RandomForestRegressor(3, max_depth=5, max_samples=0.5), ["a", "twice"]
    local = clone(forest).fit(table.drop(columns=[*targets, "w"]), table[targets], table["w"])
    distributed.fit(forest, with_empty_partitions(table), targets, sample_weight="w")
    assert_same_model(forest, local)
    np.testing.assert_array_equal(forest.estimators_samples_, local.estimators_samples_)


def test_partitions_need_not_share_categories(client):
    parts = [
        pd.DataFrame({"c": pd.Categorical(levels), "d": np.array(amounts, object), "y": y})
        for levels, amounts, y in [
            (["z", "y"], [None, None], [5, 7]),
            (["a", "z"], [Decimal(1), Decimal(2)], [9, 5]),
        ]
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = partitioned(parts)
    whole = pd.concat(parts)
    forest = distributed.fit(RandomForestClassifier(5), frame, "y")
    assert forest.model_.schema.columns[0].categories == ("a", "y", "z")
    assert list(forest.classes_) == [5, 7, 9]
    assert_same_model(forest, RandomForestClassifier(5).fit(whole[["c", "d"]], whole["y"]))


def test_every_tree_samples_all_partitions_of_sorted_data(client, table, tmp_path):
    forest = RandomForestClassifier(20, oob_score=True)
    distributed.fit(forest, with_empty_partitions(table), "label", sample_rows=1500, groups=4)
    share = (table["label"] == "no").mean()
    for member in forest.estimators_:
        assert member.tree_.weighted_n_node_samples[0] == 1500
        assert np.ravel(member.tree_.value[0])[0] == pytest.approx(share, abs=0.08)
    assert forest.sampling_rate_ == 0.25
    local = RandomForestClassifier(20, oob_score=True, max_samples=0.25)
    local.fit(table.drop(columns="label"), table["label"])
    assert forest.oob_score_ == pytest.approx(local.oob_score_, abs=0.03)
    forest.save(tmp_path / "model")
    assert treeforge.load(tmp_path / "model").sampling_rate_ == 0.25


def test_the_out_of_bag_score_of_noise_is_chance(client, table):
    noise = table.assign(label=np.random.default_rng(1).integers(2, size=len(table)))
    forest = RandomForestClassifier(12, oob_score=True)
    distributed.fit(forest, dd.from_pandas(noise, 3), "label", sample_rows=5000, groups=3)
    assert forest.score(noise, noise["label"]) > 0.9
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.03)
    assert forest.oob_rows_ > 4500


def test_the_number_of_workers_does_not_change_a_sampled_forest(client, table, monkeypatch):
    def fitted():
        frame = dd.from_pandas(table, 3)
        return distributed.fit(RandomForestClassifier(9), frame, "label", sample_rows=900, groups=3)

    on_two = fitted()
    first = dict([next(iter(fitting._workers(client).items()))])
    monkeypatch.setattr(fitting, "_workers", lambda client: first)
    assert_same_model(fitted(), on_two)


def test_samples_without_a_bootstrap(client, table):
    forest = ExtraTreesRegressor(2, max_depth=3)
    distributed.fit(forest, dd.from_pandas(table, 3), "a", sample_rows=600)
    assert [tree.tree_.n_node_samples[0] for tree in forest.estimators_] == [600, 600]


@pytest.mark.parametrize("sample_rows", [None, 3000])
def test_thresholds_metrics_and_sampling_without_replacement(client, table, sample_rows):
    table = table[table["label"] != "rare"]
    forest = RandomForestClassifier(
        12,
        max_depth=4,
        bootstrap=False,
        max_samples=0.2,
        oob_score="recall",
        decision_threshold=0.1,
    )
    frame = dd.from_pandas(table, 3)
    local = clone(forest).fit(table.drop(columns="label"), table["label"])
    distributed.fit(forest, frame, "label", sample_rows=sample_rows, groups=12)
    assert forest.oob_score_ == pytest.approx(local.oob_score_, abs=0.02)
    assert forest.oob_score_ > 0.95
    pd.testing.assert_frame_equal(forest.columns_, local.columns_)
    is_flagged = distributed.predict(forest, frame).compute() == "yes"
    np.testing.assert_array_equal(is_flagged, forest.predict_proba(table)[:, 1] >= 0.1)


def test_an_adaptive_cluster_that_has_no_worker_yet(table):
    with local_cluster(processes=False, n_workers=0) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        forest = RandomForestClassifier(4)
        local = clone(forest).fit(table.drop(columns="label"), table["label"])
        distributed.fit(forest, dd.from_pandas(table, 2), "label", client=client)
    assert_same_model(forest, local)


def test_small_partitions_are_drawn_at_the_same_rate():
    taken = sum(len(Draw(0, 0, 0.1).rows(partition, 3)) for partition in range(2000))
    assert taken == pytest.approx(600, abs=70)


def test_the_default_sample_leaves_room_for_the_forest():
    workers = {"w": {"memory_limit": 4e9, "nthreads": 1}}
    deep = fitting.rows_for_scorable_forest(RandomForestRegressor(), workers)
    assert 0.1 * 4e9 < deep * 0.632 * 66 * 100 < 0.3 * 4e9
    assert fitting.rows_for_scorable_forest(RandomForestRegressor(max_depth=10), workers) > 1e8


@pytest.mark.parametrize(
    ("forest", "options", "message"),
    [
        (RandomForestClassifier(), {"target": "lable"}, "no column 'lable'"),
        (RandomForestRegressor(), {"target": "b"}, "target 'b'.*NaN"),
        (RandomForestClassifier(), {"groups": 0}, "groups must be"),
        (RandomForestClassifier(0), {}, "n_estimators"),
        (RandomForestClassifier(max_samples=0.5), {"sample_rows": 100}, "3,000 rows.*holds 100"),
        (RandomForestClassifier(2, bootstrap=False, oob_score=True), {}, "bootstrap=True"),
        (treeforge.TunedForestClassifier(), {}, "not TunedForestClassifier"),
        (RandomForestClassifier(decision_threshold=0.1), {}, "two classes"),
        (DecisionTreeClassifier(), {}, "not DecisionTreeClassifier"),
        (treeforge.BaggingClassifier(), {}, "not BaggingClassifier"),
        (RandomForestRegressor(honest=True), {}, "honest=True is not available"),
    ],
)
def test_a_refused_fit_leaves_the_estimator_unfitted(client, table, forest, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        distributed.fit(forest, dd.from_pandas(table, 2), **{"target": "label", **options})
    assert not hasattr(forest, "model_")

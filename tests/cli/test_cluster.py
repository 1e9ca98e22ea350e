from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treeforge
from tests.clusters import local_cluster


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster(processes=False) as cluster:
        yield f"--scheduler {cluster.scheduler_address}"


@pytest.mark.parametrize("target", ["left", "spend", "age --skip-unlabelled"])
def test_a_cluster_gives_the_local_model_and_scores(run, people, scheduler, target):
    people = people.assign(year=np.arange(400) % 3 + 9, zip=np.arange(400) % 5)
    people.assign(since=people["since"].dt.date).to_parquet("parts", partition_cols=["year"])
    fit = f"fit parts -t {target} --drop id --categorical zip --trees 6"
    assert run(f"{fit} -o m {scheduler}") == run(f"{fit} -o n").replace("to n\n", "to m\n")
    assert treeforge.load("m").model_.schema == treeforge.load("n").model_.schema
    run("predict n parts -o here.parquet --keep id")
    assert "400 predictions" in run(f"predict m parts -o there --keep id {scheduler}")
    pd.testing.assert_frame_equal(pd.read_parquet("there"), pd.read_parquet("here.parquet"))


def test_a_failure_on_the_cluster_leaves_no_output(run, attempt, people, scheduler):
    run("fit people.parquet -t left --drop id --trees 2 -o m")
    Path("parts").mkdir()
    people.to_parquet("parts/1.parquet")
    people.assign(age="old").to_parquet("parts/2.parquet")
    before = set(Path().iterdir())
    assert "'age' holds 'old'" in attempt(f"predict m parts -o out {scheduler}").err
    assert "needs Parquet" in attempt(f"predict m people.csv -o out {scheduler}").err
    assert "exists" in attempt(f"predict m parts -o people.csv {scheduler}").err
    people.assign(age=4000).to_parquet("parts/1.parquet")
    people[:50].to_parquet("parts/2.parquet")
    assert "'age' has a median of" in attempt(f"predict m parts -o out {scheduler}").err
    assert set(Path().iterdir()) == before


def test_a_cluster_writes_intervals_and_reasons(run, people, scheduler):
    run("fit people.parquet -t spend --drop id --trees 3 --set quantiles=True -o m")
    run("predict m people.parquet --interval 0.8 --reasons 2 -o here.parquet")
    run(f"predict m people.parquet --interval 0.8 --reasons 2 -o there {scheduler}")
    pd.testing.assert_frame_equal(pd.read_parquet("there"), pd.read_parquet("here.parquet"))

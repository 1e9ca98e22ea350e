import numpy as np
import pandas as pd
import pytest
from distributed import Client

from tests.clusters import local_cluster


@pytest.fixture(scope="session")
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(scope="session")
def table():
    """Sorted by label. One class and one category stand only in the last rows."""
    rng = np.random.default_rng(0)
    n = 6000
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "plan": rng.choice(["basic", "plus", "pro", None], n),
            "zip": rng.integers(5, size=n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
        }
    )
    signal = frame["a"] + (frame["plan"] == "pro") + 0.5 * rng.normal(size=n)
    frame["label"] = np.where(signal > 0.3, "yes", "no")
    frame = frame.sort_values("label", kind="stable", ignore_index=True)
    frame.loc[n - 20 :, ["label", "plan"]] = ["rare", "gold"]
    return frame

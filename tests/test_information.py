import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from treeforge import information as info

PLAY = list("nnyyynynyyyyyn")
WEATHER = {
    "outlook": list("ssorrrossrsoor"),
    "temperature": list("hhhmcccmcmmmhm"),
    "humidity": list("hhhhnnnhnnnhnh"),
    "windy": [flag == "t" for flag in "ftfffttfffttft"],
}


def test_weather_table():
    outlook = WEATHER["outlook"]
    assert round(info.entropy(PLAY), 4) == 0.9403
    assert [round(info.entropy(counts=c), 4) for c in ([2, 3], [4, 0])] == [0.9710, 0]
    assert round(info.conditional_entropy(PLAY, outlook), 4) == 0.6935
    gains = [round(info.information_gain(PLAY, column), 4) for column in WEATHER.values()]
    assert gains == [0.2467, 0.0292, 0.1518, 0.0481]
    assert round(info.entropy(outlook), 4) == 1.5774
    assert round(info.gain_ratio(PLAY, outlook), 4) == 0.1564
    assert round(info.gain_ratio(counts=[[2, 3], [4, 0], [3, 2]]), 4) == 0.1564
    assert info.gini(PLAY) == pytest.approx(90 / 196)


@pytest.mark.parametrize("seed", range(25))
def test_identities_and_peers(seed):
    rng = np.random.default_rng(seed)
    x, noise, z = (rng.integers(0, rng.integers(1, 7), 60) for _ in range(3))
    y = (x * (seed % 2) + noise) % 5
    table = pd.crosstab(x, y).to_numpy()
    joint = table / table.sum()
    gain = info.mutual_information(y, x)
    product = np.outer(joint.sum(1), joint.sum(0))
    for left, right in [
        (info.entropy(y, base=3), stats.entropy(table.sum(0), base=3)),
        (info.mutual_information(y, x, base=math.e), mutual_info_score(x, y)),
        (gain, info.mutual_information(x, y)),
        (gain, info.entropy(y) - info.conditional_entropy(y, x)),
        (gain, info.information_gain(counts=table)),
        (gain, info.kl_divergence(probabilities=(joint.ravel(), product.ravel()))),
        (gain, info.gain_ratio(y, x) * info.entropy(x)),
        (info.joint_entropy(x, y), info.entropy(x) + info.conditional_entropy(probabilities=joint)),
        (info.joint_entropy(x, y), info.joint_entropy(counts=table)),
        (info.joint_entropy(x, y, z), info.entropy(x * 100 + y * 10 + z)),
        (info.gini(y), np.mean(y[:, None] != y)),
    ]:
        assert left == pytest.approx(right, abs=1e-12)
    p, q = rng.dirichlet(np.ones(5), 2)
    divergence = info.kl_divergence(probabilities=(p, q))
    assert divergence == pytest.approx(stats.entropy(p, q, base=2))
    cross = info.cross_entropy(probabilities=(p, q))
    assert divergence == pytest.approx(cross - info.entropy(probabilities=p))


def test_values_are_never_taken_for_a_distribution():
    assert info.entropy([0.5, 0.5]) == 0
    assert info.entropy(probabilities=[0.5, 0.5]) == 1


def test_samples_and_labelled_counts_match_by_value():
    expected = stats.entropy([2, 1], [1, 3], base=2)
    assert info.kl_divergence(list("aab"), list("bbba")) == pytest.approx(expected)
    pair = [pd.Series(list(sample)).value_counts() for sample in ("aab", "bbba")]
    assert info.kl_divergence(counts=pair) == pytest.approx(expected)
    assert info.cross_entropy(["a", "b"], ["a"]) == math.inf
    assert info.cross_entropy(["a"], ["a", "b"]) == 1


@pytest.mark.parametrize(
    "column",
    [
        ["a", "a", None, np.nan],
        pd.Categorical(["a", "a", None, None], ["unused", "a"]),
        pl.Series([1.0, 1.0, None, np.nan]),
    ],
)
def test_missing_values_are_one_value(column):
    assert info.entropy(column) == 1


def test_distinct_columns_need_no_full_table():
    ids = np.arange(2**16)
    assert info.mutual_information(ids, ids) == pytest.approx(16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: info.entropy(), "exactly one"),
        (lambda: info.entropy([1], counts=[1]), "exactly one"),
        (lambda: info.gain_ratio([1]), "exactly one"),
        (lambda: info.entropy([]), "not empty"),
        (lambda: info.entropy([[1, 2]]), "one-dimensional"),
        (lambda: info.entropy(probabilities=[9, 5]), "sum to 14"),
        (lambda: info.entropy(counts=[2, -1]), "not negative"),
        (lambda: info.entropy(counts=[1, np.nan]), "finite"),
        (lambda: info.entropy([1], base=1), "base"),
        (lambda: info.information_gain([1, 2], [1]), "differ in length"),
        (lambda: info.information_gain(counts=[1, 2]), "2 dimension"),
        (lambda: info.kl_divergence(counts=([1, 2], [1])), "differ in length"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

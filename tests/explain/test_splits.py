import pytest

from tests.tables import weather
from treeforge import DecisionTreeClassifier, ID3Classifier
from treeforge.explain import split_table


def test_weather_values():
    X, y = weather()
    model = ID3Classifier().fit(X, y)
    table = split_table(model, X, y)
    assert list(table["gain"]) == pytest.approx([0.2467, 0.0292, 0.1518, 0.0481], abs=1e-4)
    assert table.loc[table["won"], "gain_ratio"].item() == pytest.approx(0.1564, abs=1e-4)
    assert split_table(model, X, y, 3).loc["humidity", "counts"] == [[3, 0], [0, 2]]


def test_best_cut_of_a_runner_up():
    X, y = [[0, 1], [0, 2], [1, 3], [1, 4]], [0, 0, 1, 1]
    table = split_table(DecisionTreeClassifier().fit(X, y), X, y)
    assert list(table.loc["x1", ["split", "gini", "won"]]) == ["<= 2.0", 0, False]

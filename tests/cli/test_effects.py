"""The commands, with a causal forest."""

import numpy as np
import pandas as pd
import pytest

import treeforge

FIT = "fit trial.csv -t spent --treatment offered --trees 20 -o effects.tforge"


@pytest.fixture
def trial(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 80, 600), "offered": rng.random(600) < 0.5})
    frame["spent"] = 4 * frame["offered"] * (frame["age"] > 50) + rng.integers(0, 3, 600)
    frame["shop"] = rng.choice(list("abcdefghij"), 600)
    frame.to_csv(tmp_path / "trial.csv", index=False)
    return frame


def test_the_commands_give_what_python_does(trial, run):
    forest = treeforge.CausalForest(20)
    shops = pd.factorize(trial["shop"])[0]
    forest.fit(trial[["age"]], trial["spent"], groups=shops, treatment=trial["offered"])
    assert f"Average effect: {forest.average_effect().effect:.4g}" in run(f"{FIT} --groups shop")
    run("predict effects.tforge trial.csv --interval 0.95 -o effects.parquet")
    effect, std = forest.predict(trial[["age"]], return_std=True)
    expected = effect[:, None] + std[:, None] * [0, -1.959964, 1.959964]
    assert pd.read_parquet("effects.parquet").to_numpy() == pytest.approx(expected, abs=1e-6)
    assert "CausalForest" in run("show effects.tforge")
    assert "CASE" in run("export effects.tforge --format sql --dialect sqlite")
    with pytest.raises(AttributeError, match="rows of the fit"):
        treeforge.load("effects.tforge").average_effect()


@pytest.mark.filterwarnings("ignore:Poor overlap")
def test_poor_overlap_gets_an_average_of_the_other_rows(trial, run):
    trial.assign(offered=trial["offered"] & (trial["age"] > 40)).to_csv("trial.csv", index=False)
    assert "rows of poor overlap: " in run(FIT)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("offered", "spent"), "a column of its own"),
        (FIT.replace("offered", "shop"), "'shop' holds"),
        (FIT.replace("spent", "shop"), "'shop' holds"),
        (f"{FIT} --algorithm cart", "leave out --algorithm"),
        (f"{FIT} --missing learn", "A causal forest has no parameter missing"),
        ("evaluate effects.tforge trial.csv", "qini_curve"),
        ("predict effects.tforge trial.csv --interval 1 -o out.csv", "below 1"),
    ],
)
def test_what_cannot_work_says_why(trial, run, attempt, line, message):
    run(FIT)
    outcome = attempt(line)
    assert outcome.status == 1
    assert message in outcome.err

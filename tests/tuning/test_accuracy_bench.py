"""The accuracy command measures what it says, and reuses its peers' results."""

import json
import sys

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss

from bench.accuracy.__main__ import main
from bench.accuracy.sides import loss
from bench.accuracy.tables import Fold


def test_the_loss_of_classes_is_the_brier_score_over_all_of_them():
    y, shares = np.array([0, 1, 1]), np.array([[0.8, 0.2], [0.5, 0.5], [0.1, 0.9]])
    expected = sum(brier_score_loss(y == label, shares[:, label]) for label in (0, 1))
    assert loss(Fold(None, y, None, y, False), y, shares) == pytest.approx(expected)


def test_a_second_run_reuses_the_baseline(tmp_path, monkeypatch, capsys):
    path = tmp_path / "results.jsonl"
    for side in ("tuned-noise", "tuned"):
        options = ["--tables", "OJ", "--folds", "1", "--sides", side, "--results", str(path)]
        monkeypatch.setattr(sys, "argv", ["accuracy", *options])
        main()
    baseline, _, tuned = map(json.loads, path.read_text().splitlines())
    assert f"{tuned['loss'] / baseline['loss']:.3f}" in capsys.readouterr().out

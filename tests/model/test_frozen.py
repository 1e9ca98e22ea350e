import json

import numpy as np
import pytest

from tests.model.frozen.make import (
    FOLDER,
    KINDS,
    further_answers,
    scores,
    table,
    table_for,
    targets,
)
from treeforge import Scorer, load
from treeforge.model.file import VERSION


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v*/*.tforge")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_file_saved_in_the_past_scores_the_same(path):
    expected, model = json.loads(path.with_suffix(".json").read_text("utf-8")), load(path)
    assert type(model).__name__ == KINDS[path.stem][0]
    found = scores(model, path.stem)
    if path.parent.name not in ("v1", "v2"):  # whose further answers were not recorded
        found |= further_answers(model)
    assert found == expected
    scorer, rows = Scorer.load(path), table_for(path.stem, 60, 84).to_dict("records")
    predictions = [scorer.predict_one(row) for row in rows]
    assert np.array(predictions).tolist() == expected.get("decision", expected["predict"])


def test_every_kind_is_frozen():
    assert {path.stem for path in FOLDER.glob(f"v{VERSION}/*.tforge")} == set(KINDS)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
@pytest.mark.parametrize("kind", ["forest-out-of-bag", "forest-balanced"])
def test_a_file_repeats_its_own_draws(version, kind):
    forest, rows = load(FOLDER / version / f"{kind}.tforge"), table(0, 60)
    curve = forest.oob_curve()
    forest.set_params(warm_start=True, n_estimators=4).fit(rows, targets(rows)[KINDS[kind][2]])
    np.testing.assert_allclose(forest.oob_curve()[:3], curve)


def test_a_file_of_version_2_keeps_what_that_version_added():
    forest = load(FOLDER / "v2" / "forest-threshold.tforge")
    assert (forest.decision_threshold_, forest.target_name_) == (0.2, "is_top")
    assert forest.model_.weighting.by_class[1] > forest.model_.weighting.by_class[0]
    assert forest.model_.schema.conventions.decimal == ","
    assert forest.columns_.loc["size", "missing"] == 7 / 60
    assert load(FOLDER / "v2" / "tree-monotonic.tforge").model_.monotonic
    assert load(FOLDER / "v2" / "tuned-regressor.tforge").best_params_["n_estimators"] == 3

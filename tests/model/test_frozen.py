import json

import numpy as np
import pytest

from tests.model.frozen.make import FOLDER, KINDS, scores, table
from treeforge import Scorer, load


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v*/*.tforge")), ids=lambda path: path.stem)
def test_a_file_saved_in_the_past_scores_the_same(path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), load(path)
    assert type(model).__name__ == KINDS[path.stem][0]
    assert scores(model) == expected
    scorer, rows = Scorer.load(path), table(60, 84).to_dict("records")
    answers = [scorer.predict_one(row) for row in rows]
    assert np.array(answers).tolist() == expected["predict"]


def test_every_kind_is_frozen():
    assert {path.stem for path in FOLDER.glob("v*/*.tforge")} == set(KINDS)

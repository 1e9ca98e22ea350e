from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from tests.export.models import CASES, case, chain_model, means, predictions
from tests.random_trees import random_model
from treeforge.data.schema import Column, Schema
from treeforge.export import onnx_inputs, to_onnx


def run(proto, inputs):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_equals_the_model_on_every_row(name):
    model, frame = case(name)
    outputs = run(to_onnx(model), onnx_inputs(model, frame))
    labels = [values.tolist() for key, values in outputs.items() if "prediction" in key]
    assert labels == predictions(model, frame)
    if model.classes is not None:
        shares = [values for key, values in outputs.items() if "probabilities" in key]
        np.testing.assert_array_equal(np.hstack(shares), means(model, frame))


@pytest.mark.parametrize("name", ["hostile", "float categories"])
def test_takes_raw_columns_by_name(name):
    model, frame = case(name)
    inputs = {
        key: cells.fillna("<none>").to_numpy(object)
        if name == "hostile" and cells.dtype.kind == "O"
        else cells.to_numpy(float)
        for key, cells in frame.items()
    }
    outputs = run(to_onnx(model, missing_text="<none>"), inputs)
    np.testing.assert_array_equal(outputs["probabilities"], means(model, frame))


@pytest.mark.parametrize("name", ["floats", "float categories"])
def test_a_model_fitted_on_an_array_takes_one_matrix(name):
    model, frame = case(name)
    model, matrix = (
        replace(model, schema=Schema(model.schema.columns, False)),
        frame.to_numpy(float),
    )
    assert [run(to_onnx(model), {"X": matrix})["prediction"].tolist()] == predictions(model, matrix)
    assert list(onnx_inputs(model, matrix)) == ["X"]


def test_columns_may_have_the_names_of_other_tensors():
    names = ["prediction", "t0", "t1"]
    model = chain_model([Column(name, "number") for name in names], [(1, 0.5, False)])
    outputs = run(to_onnx(model), dict.fromkeys(names, np.array([0.0, 1.0])))
    assert outputs["prediction_"].tolist() == ["no", "yes"]


@pytest.mark.parametrize("categories", [((1, 2), (3, 4)), (7, "a")])
def test_other_categories_arrive_as_text(categories):
    model = chain_model([Column("c", "category", categories)], [(0, [0], False)])
    inputs = onnx_inputs(model, pd.DataFrame({"c": list(categories)}))
    assert inputs["c"].tolist() == list(map(str, categories))
    assert run(to_onnx(model), inputs)["prediction"].tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (random_model(0, fractional=True), "down every branch"),
        (chain_model([Column("c", "category", ("", "a"))], [(0, [0], 0)]), "'c'.*missing_text"),
        (chain_model([Column("c", "category", (7, "7"))], [(0, [0], 0)]), "'c'.*tell apart"),
    ],
)
def test_refusals(model, reason):
    with pytest.raises(ValueError, match=reason):
        to_onnx(model)

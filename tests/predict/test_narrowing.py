import pickle

import numpy as np
import pytest

from treeforge.model.narrowing import NarrowArrays

COUNTS = np.arange(200_000) % 7


@pytest.mark.parametrize(
    ("array", "held_bytes"),
    [
        (COUNTS * 0 + 0.1, 8 / len(COUNTS)),
        (np.append(COUNTS * 0, -0.0), 4),
        (COUNTS.astype(float), 1),
        (COUNTS.astype(np.int32) - 2, 1),
        (np.append(COUNTS, 300).astype(np.int32), 2),
        (np.append(COUNTS, -0.0), 4),
        (np.append(COUNTS, np.nan), 4),
        (np.append(COUNTS, 0.1), 8),
        (np.append(COUNTS == 0, -0.0) * 0.1, 8 / 7),
    ],
)
def test_an_array_is_held_narrow_and_comes_back_bit_for_bit(array, held_bytes):
    arrays = NarrowArrays(NarrowArrays({"weight": array}))
    held = arrays.data["weight"]
    assert getattr(held, "values", held).nbytes / len(array) == pytest.approx(held_bytes, 0.01)
    for copy in (pickle.loads(pickle.dumps(arrays)), arrays):
        assert copy["weight"].dtype == array.dtype
        assert copy["weight"].tobytes() == array.tobytes()

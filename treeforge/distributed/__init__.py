"""Fit and score forests on Dask. Dask schedules and recovers; workers run the local kernels."""

from treeforge.lazy import require

require("dask.dataframe", "dask")
require("distributed", "dask")

from treeforge.distributed.fitting import fit  # noqa: E402
from treeforge.distributed.scoring import predict, predict_proba  # noqa: E402

__all__ = ["fit", "predict", "predict_proba"]

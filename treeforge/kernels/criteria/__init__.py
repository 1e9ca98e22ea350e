"""Split criteria. Defining a subclass of `base.Criterion` with a `name` adds one."""

from treeforge.kernels.criteria import absolute_error, deviance, squares
from treeforge.kernels.criteria.base import (
    CRITERIA,
    ClassCriterion,
    Criterion,
    NumberCriterion,
    criterion_named,
    criterion_names,
)

"""Split criteria, a file each. Defining a subclass of `base.Criterion` with a `name` adds one."""

from treeforge.kernels.criteria import absolute_error, entropy, gini, poisson, squared_error
from treeforge.kernels.criteria.base import (
    CRITERIA,
    ClassCriterion,
    Criterion,
    NumberCriterion,
    Task,
    criterion_named,
    criterion_names,
)

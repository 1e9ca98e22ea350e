"""What C4.5 adds to the state of a split search."""

from treeforge._jit.memory import F64s, Struct, U8s

TIE = 1e-6  # weights, and gains for each unit of weight, count as equal when this close
LEAST_WEIGHT = 1e-300  # a share of a share of a share must not round to zero


class Contest(Struct):
    """The rules by which features compete, and one thread's room for that."""

    min_weight: float  # of two branches
    has_extra_rules: bool
    n_classes: int
    is_averaged: U8s  # by feature: whether its gain counts towards the average
    crowded_feature: int  # one whose fractional rows found no room, or -1

    gain: F64s  # by feature, for each unit of weight; NO_GAIN where it has no usable split
    ratio: F64s
    key_weight: F64s  # the weight of each key that the node has, in ascending order of keys
    histogram: F64s  # zero between uses

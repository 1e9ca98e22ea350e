"""The working memory of each search method. Each is used by the module of its name alone."""

from treeforge._jit.memory import F64s, I32s, I64s, Struct, U32s
from treeforge.kernels.split.data import Samples, Totals

SAMPLE_BITS = 32  # lists of samples with their ranks hold `rank << SAMPLE_BITS | sample`
SAMPLE_MASK = (1 << SAMPLE_BITS) - 1


class Sorter(Struct):
    """For `sorting`. Callers fill `order`, and read it sorted."""

    order: I64s
    spare_order: I64s
    digit_counts: U32s


class ClassTable(Struct):
    """For `moments`, by class."""

    weight: F64s  # zero between uses
    is_present: I64s  # a bit each; zero between uses
    component: I32s


class Pairs(Struct):
    """For `pairs`."""

    max_samples: int  # 0 where the method does not apply
    component_sums: F64s  # zero between uses


class Histogram(Struct):
    """For `histogram`."""

    max_buckets: int  # 0 where the method does not apply
    buckets: F64s  # zero between uses
    prefix: F64s
    count_buckets: I64s  # these stand for the two above where the samples have counts
    count_prefix: I64s
    component_buckets: F64s  # zero between uses
    component_prefix: F64s
    edge_scores: F64s
    inner_scores: F64s
    near_samples: U32s


class Categories(Struct):
    """For `categories`."""

    table: F64s
    gain_alone: F64s


class Subsets(Struct):
    """For `subsets`."""

    place: I32s  # by row of the category table
    order: I64s
    heap: F64s
    sums: F64s


class Drawn(Struct):
    """For `drawn`."""

    left_samples: U32s


class Missing(Struct):
    """For `missing`: the samples that have a value."""

    samples: Samples
    totals: Totals


class Sparse(Struct):
    """For `sparse`."""

    place_of_row: U32s
    entries: I64s
    merged: Samples


class Block(Struct):
    """For `block`. Arrays by lane hold the blocks of all widths, end to end."""

    width: int  # of the present node's block, in vectors
    start: int  # of that block's lanes
    members: int  # the node's lanes, a bit each
    is_summarised: bool  # whether the general search can take the node as it is
    serial: I64s  # by width: counts the blocks
    row: U32s  # by lane
    weight: F64s
    ranks: U32s  # by feature and lane
    notes: I64s  # by feature and width: the serial of the ranks, and the lanes of missing values
    gains: F64s
    scored: I32s  # for each vector of `gains`: its feature, and where that feature's gains start
    node_samples: U32s  # room for the rows and weights of the node's samples
    node_weights: F64s
    # The criterion's packed sums
    counts: I32s
    wide_sums: I64s
    unit: float

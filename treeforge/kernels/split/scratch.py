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
    """For `block`. A *slot* is a sample's place in the block."""

    serial: int  # counts the blocks
    size: int
    row: U32s  # by slot
    weight: I32s
    ranks: U32s  # by feature and slot
    notes: I64s  # by feature: twice the serial of its ranks, plus 1 if any is special
    side: U32s  # by slot: the branch that the general search gave it

    slots: U32s  # those of the present node
    lists: U32s  # and of the waiting ones
    is_summarised: bool  # whether the general search can take the node as it is
    node_rows: U32s  # room for its samples
    node_weights: F64s
    gains: F64s
    scored: I32s  # for each vector of `gains`: its feature, and its first sample

    # The criterion's own
    by_slot: I32s
    by_sample: I64s
    left_sums: I32s  # two for each of `gains`
    factor: float

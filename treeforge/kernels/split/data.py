"""What a split search reads: ranked columns, targets, and the samples of one node."""

from treeforge._jit.compile import inline
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U32s

NO_RANK = -1
PADDING = 64  # spare places after each array, for whole vectors
AHEAD = 48  # samples, for prefetching; at most PADDING, as a loop may look past its last sample
MAX_BINS = 256

SAMPLE_BITS = 32  # lists of samples with their ranks hold `rank << SAMPLE_BITS | sample`
SAMPLE_MASK = (1 << SAMPLE_BITS) - 1


class Columns(Struct):
    """The training features as ranks (see `treeforge.kernels.ranks`), shared by all trees."""

    n_rows: int
    is_sparse: bool
    is_mostly_zero: bool  # only then is a sparse matrix kept sparse
    has_missing: bool
    max_category_rank: int  # 0 if no column is categorical
    is_categorical: U8s
    is_number: U8s  # whether its values may also arrive as float32
    missing_rank: I64s  # NO_RANK for a column without missing values
    n_values: I64s  # the highest rank, plus one
    value_start: I64s
    values: F64s  # values[value_start[feature] + rank]

    # Dense tables are stored by row, so that one cache line serves many features.
    ranks: U8s  # a rank takes one to four bytes, from `row * row_bytes + rank_start[feature]` on
    row_bytes: int
    rank_start: I64s  # in a sparse table: where each column's stored entries start
    spare_bits: U32s  # of four bytes, those above the column's highest rank
    bins: U8s  # bins[row * bin_bytes + feature]. With up to MAX_BINS values, the rank itself
    bin_bytes: int
    n_bins: I64s  # `n_values`, unless a numeric column has more than MAX_BINS of them
    edges: U32s  # for such a column, from `feature * n_edges` on: each bin's lowest rank
    n_edges: int

    stored_row: U32s
    stored_rank: U32s
    zero_rank: I64s


class Targets(Struct):
    """What is to be predicted, shared by all trees. A criterion may add fields in a subclass."""

    n_outputs: int
    numbers: F64s  # row after row. The classes of a single output are here too, as their codes
    classes: I32s  # of several outputs: as columns of a node's value, row after row


class Samples(Struct):
    """The rows of the node under search."""

    count: int
    row: U32s
    weight: F64s
    target: F64s  # of the first output
    response: F64s  # what is split on where that is one number: the target, or `own_response`
    own_response: F64s
    rank: U32s  # in the feature that was last gathered
    component: I32s  # for each output: which component of the totals the sample adds to
    amount: F64s  # and how much


class Totals(Struct):
    """Sums over a node's samples.

    With one number or two classes, a sample has a *response*, and its *residual* is the response
    less their mean. Otherwise each class that is present, or each numeric output, is a *component*.

    A side's *deviation* is its sum less its weight times the mean. The *spread* of a split is the
    sum over both sides of (sum of factor * deviation² over the components) / weight.
    """

    weight: float
    rows: float
    cost: float  # weight times impurity
    is_pure: bool
    origin: float  # the mean is origin + offset: in two parts, it keeps small differences
    offset: float
    lowest: float  # of the responses
    highest: float
    n_components: int
    component_total: F64s
    component_mean: F64s  # total / weight
    component_factor: F64s
    scale: float  # the gain of a split is at most this times its spread
    n_values: int  # what a leaf of these samples predicts
    value_column: I32s
    value: F64s


class Sums(Struct):
    """Sums over some of a node's samples, such as those on the left of a cut."""

    weight: float
    residual: float  # each times its sample's weight
    rows: float
    components: F64s


@inline
def padded(count: int) -> int:
    """Rounded up to whole vectors."""
    return (count + 7) & -8

"""What a split search reads: ranked columns, targets, and the samples of one node."""

from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s, U32s

NO_RANK = -1
PADDING = 64  # spare places after each array, for whole vectors

# A sample's four moments, which are added up as one vector.
WEIGHT, RESIDUAL, MAGNITUDE, ROWS = range(4)

# With two classes and whole weights, one integer can stand for them: from the low bits up, the
# weight, the weight in the second class, and the rows.
COUNT_BITS = 21
COUNT_MASK = (1 << COUNT_BITS) - 1


class Columns(Struct):
    """The training features as ranks (see `treeforge.kernels.ranks`), shared by all trees."""

    n_rows: int
    has_missing: bool
    max_category_rank: int  # 0 if no column is categorical
    is_categorical: U8s
    is_number: U8s  # whether its values may also arrive as float32
    missing_rank: I64s  # NO_RANK for a column without missing values
    n_values: I64s  # the highest rank, plus one
    value_start: I64s
    values: F64s  # values[value_start[feature] + rank]
    rank_start: I64s  # dense: in bytes of `ranks`; sparse: in stored entries
    rank_shift: I64s  # log2 of the bytes in a rank
    ranks: U8s
    stored_row: U32s
    stored_rank: U32s
    zero_rank: I64s


class Targets(Struct):
    """What is to be predicted, shared by all trees. A criterion may add fields in a subclass."""

    n_outputs: int
    has_whole_weights: bool
    labels: U8s  # for two classes of one output, with three spare bytes
    numbers: F64s  # row after row; for several outputs, with eight spare places
    classes: I32s  # as columns of a node's value, row after row


class Samples(Struct):
    """The rows under search."""

    count: int
    row: U32s
    weight: F64s
    rank: U32s  # in the feature under search
    moments: F64s  # weight, weight * residual, its magnitude, rows
    counts: I64s
    component: I32s  # for each output: which component of the totals the sample adds to
    amount: F64s  # and how much


class Totals(Struct):
    """Sums over some samples. A criterion may add fields in a subclass.

    With one number or two classes to predict, the moments say everything and there are no
    components. Otherwise each class that is present, or each numeric output, is a component.

    A side's *deviation* is its sum less its weight times the mean. The *spread* of a split is the
    sum over both sides of (sum of factor * deviation² over the components) / weight.
    """

    weight: float
    rows: float
    mean: float  # of the number, or of "is the second class"; residuals count from it
    cost: float  # weight times impurity
    is_pure: bool
    is_counted: bool  # whether the samples have counts
    lacks_moments: bool  # and so far nothing else; see `moments.need_moments`
    n_components: int
    component_total: F64s
    component_mean: F64s  # total / weight
    component_factor: F64s
    scale: float  # the gain of a split is at most this times its spread
    max_residual: float
    n_values: int  # what a leaf of these samples predicts
    value_column: I32s
    value: F64s

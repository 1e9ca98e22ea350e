"""Score rows that trees never drew: as the trees add up, and with one feature's values shuffled."""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import bits_float, pick
from treeforge.kernels.predict.descent import LOW_HALF, NAN_BITS
from treeforge.kernels.predict.lowering import Lowered
from treeforge.kernels.predict.outputs import first_largest


class ScoreSums(Struct):
    """Each row's summed predictions, and the running sums from which a score follows."""

    stride: int
    totals: F64s
    votes: I32s
    n_classes: I64s  # by output
    y: F64s
    is_scored: U8s
    errors: F64s  # by row and output; in classification by row
    origin: F64s  # by output: a typical target, so that the sums below keep their digits
    error_sums: F64s
    target_sums: F64s
    square_sums: F64s
    n_scored: int


@kernel
def rescore_classes(sums: ScoreSums, rows: I64s) -> float:
    """The accuracy, now that the totals of `rows` have changed."""
    n_outputs, change, n_new = len(sums.n_classes), 0.0, 0
    for index in range(len(rows)):
        row, error = rows[index], 0.0
        at = row * sums.stride
        for output in range(n_outputs):
            winner = first_largest(sums.totals[at : at + sums.n_classes[output]])
            error = pick(winner == sums.y[row * n_outputs + output], error, 1.0)
            at += sums.n_classes[output]
        change += error - sums.errors[row]
        n_new += 1 - sums.is_scored[row]
        sums.errors[row], sums.is_scored[row] = error, 1
    sums.error_sums[0] += change
    sums.n_scored += n_new
    return 1.0 - sums.error_sums[0] / sums.n_scored


@kernel
def rescore_numbers(sums: ScoreSums, rows: I64s) -> float:
    """R², averaged over the outputs, now that the totals of `rows` have changed."""
    n_outputs, score = len(sums.n_classes), 0.0
    for index in range(len(rows)):
        row = rows[index]
        for output in range(n_outputs):
            at = row * n_outputs + output
            miss = sums.totals[row * sums.stride + output] / sums.votes[row] - sums.y[at]
            sums.error_sums[output] += miss * miss - sums.errors[at]
            sums.errors[at] = miss * miss
            if not sums.is_scored[row]:
                if sums.n_scored == 0:
                    sums.origin[output] = sums.y[at]
                offset = sums.y[at] - sums.origin[output]
                sums.target_sums[output] += offset
                sums.square_sums[output] += offset * offset
        sums.n_scored += 1 - sums.is_scored[row]
        sums.is_scored[row] = 1
    for output in range(n_outputs):
        total, error = sums.target_sums[output], sums.error_sums[output]
        spread = sums.square_sums[output] - total * total / sums.n_scored
        score += 1.0 - error / spread if spread > 0.0 else pick(error > 0.0, 0.0, 1.0)
    return score / n_outputs if sums.n_scored > 1 else bits_float(NAN_BITS)


class Shuffling(Struct):
    """The training table, dense in C order or as compressed rows, and what the trees predict."""

    n_columns: int
    cells: F64s
    row_start: I64s  # empty for a dense table
    columns: I32s
    n_outputs: int
    is_classification: int
    y: F64s
    predictions: F64s  # by answer and output: a class code or a number
    first_answer: I64s  # by tree


@inline
def _cell(table: Shuffling, row: int, column: int) -> float:
    if len(table.row_start) == 0:
        return table.cells[row * table.n_columns + column]
    low, stop = table.row_start[row], table.row_start[row + 1]
    high = stop
    while low < high:
        middle = (low + high) >> 1
        is_before = table.columns[middle] < column
        low, high = pick(is_before, middle + 1, low), pick(is_before, high, middle)
    return table.cells[low] if low < stop and table.columns[low] == column else 0.0


@inline
def _feature(words: I64s, node: int) -> int:
    return (words[2 * node + 1] & LOW_HALF) >> 1


@inline
def _child(words: I64s, node: int, value: float) -> int:
    link = words[2 * node + 1]
    goes_right = (value > bits_float(words[2 * node])) | ((value != value) & link)
    return ((link >> 32) & LOW_HALF) + goes_right


@inline
def _loss_below(
    table: Shuffling, words: I64s, tree: int, node: int, row: int, swapped: int, value: float
) -> float:
    """The tree's error on `row`, walked from `node` with `value` in column `swapped`."""
    while words[2 * node] < NAN_BITS:
        feature = _feature(words, node)
        node = _child(words, node, pick(feature == swapped, value, _cell(table, row, feature)))
    at, loss = (table.first_answer[tree] + (words[2 * node] & LOW_HALF)) * table.n_outputs, 0.0
    for output in range(table.n_outputs):
        miss = table.predictions[at + output] - table.y[row * table.n_outputs + output]
        loss += pick(miss != 0.0, 1.0, 0.0) if table.is_classification else miss * miss
    return loss / table.n_outputs


@kernel
def add_shuffled_losses(
    table: Shuffling,
    lowered: Lowered,
    tree: int,
    rows: I64s,
    shifts: I64s,
    last_diverted: I64s,
    increases: F64s,
) -> None:
    """Add to each feature's `increases` the error that shuffling it among `rows` adds.

    A row takes the value of the row `shifts[feature]` places on. It is walked again only from the
    first node at which that value turns it off its path. `last_diverted` starts at -1.
    """
    words, root = lowered.words, lowered.start[tree]
    for index in range(len(rows)):
        row, node = rows[index], root
        own_loss = _loss_below(table, words, tree, root, row, -1, 0.0)
        while words[2 * node] < NAN_BITS:
            feature = _feature(words, node)
            child = _child(words, node, _cell(table, row, feature))
            if last_diverted[feature] != index:
                donor = index + shifts[feature]
                value = _cell(table, rows[donor - pick(donor < len(rows), 0, len(rows))], feature)
                other = _child(words, node, value)
                if other != child:
                    loss = _loss_below(table, words, tree, other, row, feature, value)
                    increases[feature] += loss - own_loss
                    last_diverted[feature] = index
            node = child

"""Score rows that trees never drew, as the trees add up."""

from math import nan

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, I32s, I64s, Struct, U8s
from treeforge._jit.scalars import pick
from treeforge.kernels.predict.outputs import first_largest


class ScoreSums(Struct):
    """Each row's summed predictions, and the running sums from which a score follows."""

    stride: int
    totals: F64s
    votes: I32s
    n_classes: I64s  # by output
    y: F64s
    weight: F64s
    is_scored: U8s
    errors: F64s  # by row and output; in classification by row
    origin: F64s  # by output: a typical target, so that the sums below keep their digits
    error_sums: F64s
    target_sums: F64s
    square_sums: F64s
    n_scored: int
    scored_weight: float


@kernel
def rescore_classes(sums: ScoreSums, rows: I64s) -> float:
    """The accuracy, now that the totals of `rows` have changed."""
    n_outputs, change, added = len(sums.n_classes), 0.0, 0.0
    for index in range(len(rows)):
        row, error = rows[index], 0.0
        at = row * sums.stride
        for output in range(n_outputs):
            winner = first_largest(sums.totals[at : at + sums.n_classes[output]])
            error = pick(winner == sums.y[row * n_outputs + output], error, 1.0)
            at += sums.n_classes[output]
        change += sums.weight[row] * (error - sums.errors[row])
        added += sums.weight[row] * (1 - sums.is_scored[row])
        sums.errors[row], sums.is_scored[row] = error, 1
    sums.error_sums[0] += change
    sums.scored_weight += added
    if sums.scored_weight == 0.0:
        return nan
    return min(max(1.0 - sums.error_sums[0] / sums.scored_weight, 0.0), 1.0)


@kernel
def rescore_numbers(sums: ScoreSums, rows: I64s) -> float:
    """R², averaged over the outputs, now that the totals of `rows` have changed."""
    n_outputs, score = len(sums.n_classes), 0.0
    for index in range(len(rows)):
        row = rows[index]
        weight = sums.weight[row]
        if weight == 0.0:
            continue
        for output in range(n_outputs):
            at = row * n_outputs + output
            miss = sums.totals[row * sums.stride + output] / sums.votes[row] - sums.y[at]
            sums.error_sums[output] += weight * (miss * miss - sums.errors[at])
            sums.errors[at] = miss * miss
            if not sums.is_scored[row]:
                if sums.n_scored == 0:
                    sums.origin[output] = sums.y[at]
                offset = sums.y[at] - sums.origin[output]
                sums.target_sums[output] += weight * offset
                sums.square_sums[output] += weight * offset * offset
        sums.scored_weight += weight * (1 - sums.is_scored[row])
        sums.n_scored += 1 - sums.is_scored[row]
        sums.is_scored[row] = 1
    for output in range(n_outputs):
        total, error = sums.target_sums[output], sums.error_sums[output]
        spread = sums.square_sums[output] - total * total / sums.scored_weight
        score += 1.0 - error / spread if spread > 0.0 else pick(error > 0.0, 0.0, 1.0)
    return score / n_outputs if sums.n_scored > 1 else nan

"""What a causal tree splits on: how much each row pulls on its node's treatment effect."""

from treeforge._jit.compile import kernel
from treeforge._jit.memory import F64s, downcast
from treeforge.kernels.split.data import Samples
from treeforge.kernels.split.state import Extension


class Treatments(Extension):
    """The centred treatment of each row. The samples' targets are their centred outcomes."""

    centred: F64s
    min_arm_rows: int  # a node splits only with so many rows on each side of its mean treatment


_as_treatments = downcast(Treatments)


@kernel
def effect_gradients(samples: Samples, state: Extension) -> None:
    """Regress the node's outcomes on its treatments, and respond with treatment times residual."""
    treatments, count = _as_treatments(state), samples.count
    weights, outcomes, responses = samples.weight, samples.target, samples.response
    weight = outcome_sum = treatment_sum = 0.0
    for sample in range(count):
        responses[sample] = treatments.centred[samples.row[sample]]
        weight += weights[sample]
        outcome_sum += weights[sample] * outcomes[sample]
        treatment_sum += weights[sample] * responses[sample]
    mean_outcome, mean_treatment = outcome_sum / weight, treatment_sum / weight
    products, squares, n_above = 0.0, 0.0, 0
    for sample in range(count):
        treatment = responses[sample] = responses[sample] - mean_treatment
        products += weights[sample] * treatment * (outcomes[sample] - mean_outcome)
        squares += weights[sample] * treatment * treatment
        n_above += treatment > 0.0
    if min(n_above, count - n_above) < treatments.min_arm_rows or squares == 0.0:
        for sample in range(count):
            responses[sample] = 0.0
        return
    effect = products / squares
    for sample in range(count):
        responses[sample] *= outcomes[sample] - mean_outcome - effect * responses[sample]

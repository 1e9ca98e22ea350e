"""The published run has a quarter of an hour on two cores, so it leaves out some rows.

They are chosen by what they cost, which is mostly the peers' time, and never by their ratio.
"""

_OVER_HALF_A_MINUTE = (
    "tree-fit/continuous",
    "tree-fit/5m-rows",
    "tree-fit/2m-rows-full",
    "forest-fit/continuous",
    "forest-fit/5m-rows",
    "predict/100-shallow-1m-float32",
    "predict/100-full-1m-float32",
    "predict/100-flights-1m-float32",
    "predict/shallow-10m-float64",
    "predict/full-10m-float32",
    "frame-fit/flights-pandas",
    "frame-fit/many-categories-pandas",
    "classic/c45-flights",
    "classic/c45-continuous",
    "classic/pruning-path",
    "memory/flights-8-trees",
    "memory/adult-100-trees",
    "memory/flights-100-trees",
    "command-line/memory",
)
# Five seconds or more, for the same work as a published row in another type, container or size.
_TWINS = (
    "predict/shallow-1m-float64",
    "predict/full-1m-float64",
    "frame-predict/diamonds-1m-pandas",
    "frame-predict/diamonds-1m-polars",
    "brute-force/partial_dependence-pair",
    "brute-force/partial_dependence-individual",
    "brute-force/plot_partial_dependence-large",
    "start-up/first-score-shallow",
)
LEFT_OUT = _OVER_HALF_A_MINUTE + _TWINS

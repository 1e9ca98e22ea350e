"""C4.5's numerical tolerances."""

TIE = 1e-6  # weights, and gains for each unit of weight, count as equal when this close
LEAST_WEIGHT = 1e-300  # a share of a share of a share must not round to zero

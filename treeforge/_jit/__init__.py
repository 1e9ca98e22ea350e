"""How Python becomes machine code here. No other package imports Numba or llvmlite."""

"""How Python becomes machine code here. No other package imports Numba or llvmlite."""

from treeforge._jit.hooks import check_numba

check_numba()

"""Kernels run by Python itself, for a debugger or a coverage tool: set `TREEFORGE_UNCOMPILED=1`.

Primitives have no Python twins, which could drift from them. Each call of one goes to a stub of
machine code, so a new primitive works here at once.
"""

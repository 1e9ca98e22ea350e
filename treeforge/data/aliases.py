"""Moved to `treeforge.data.scalars`."""

from treeforge.data.scalars import EXACT_INTEGERS

__all__ = ["EXACT_INTEGERS"]

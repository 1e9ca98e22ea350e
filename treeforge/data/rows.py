"""Moved to `treeforge.data.names`."""

from treeforge.data.names import row_values

__all__ = ["row_values"]

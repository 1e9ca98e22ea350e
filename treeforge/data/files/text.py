"""Moved to `treeforge.data.files`."""

from treeforge.data.files.options import skipped_note

__all__ = ["skipped_note"]

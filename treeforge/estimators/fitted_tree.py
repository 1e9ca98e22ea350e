"""Where the pickles of release 0.3.0 look for the class of `tree_`."""

from treeforge.estimators.tree_base import FittedTree

__all__ = ["FittedTree"]

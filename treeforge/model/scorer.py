"""Where the pickles of release 0.2.0 look for `Scorer`."""

from treeforge import Scorer

__all__ = ["Scorer"]

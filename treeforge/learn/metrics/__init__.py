"""The one way in which predictions are judged, in Python and on the command line."""

from treeforge.learn.metrics.metric import Metric
from treeforge.learn.metrics.totals import ClassTotals, ErrorTotals

__all__ = ["ClassTotals", "ErrorTotals", "Metric"]

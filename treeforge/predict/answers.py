"""The former name of `values.tabulate_values`, until its callers have moved."""

from treeforge.predict.values import tabulate_values

tabulate_answers = tabulate_values

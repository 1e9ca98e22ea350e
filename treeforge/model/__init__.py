"""Fitted trees: their arrays, their predictions and their file. Needs no scikit-learn."""

from treeforge.model import pickling as pickling  # tells `pickle` how to store a Model

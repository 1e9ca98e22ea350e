"""Estimators in scikit-learn's style: thin classes over `treeforge.learn` and `treeforge.model`."""

"""Fitted trees: their arrays, their predictions and their file. Needs no scikit-learn."""

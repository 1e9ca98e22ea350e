"""Prediction: batches on threads, and single rows. Needs no scikit-learn."""

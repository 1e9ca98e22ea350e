"""What is computed from fitted trees, other than predictions."""

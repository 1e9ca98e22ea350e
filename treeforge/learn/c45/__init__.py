"""What C4.5 adds to growing a tree, and its pruning."""

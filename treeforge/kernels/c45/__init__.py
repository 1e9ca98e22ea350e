"""C4.5: its choice of split, its fractional rows, and its pruning."""

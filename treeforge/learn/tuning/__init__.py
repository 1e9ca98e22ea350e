"""Choose a forest's settings on rows that its trees did not see. `search` is the entry."""

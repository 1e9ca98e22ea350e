"""Growing a tree: dividing rows among children, in depth-first or best-first order."""

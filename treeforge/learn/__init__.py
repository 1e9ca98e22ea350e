"""Learning: from encoded rows and a recipe to a forest."""

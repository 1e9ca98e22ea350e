"""Walking rows down fitted trees."""

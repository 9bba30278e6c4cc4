"""A world into a file, and back."""

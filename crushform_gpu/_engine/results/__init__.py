"""What is read from a world: its events, its hits, and its tables at a moment."""

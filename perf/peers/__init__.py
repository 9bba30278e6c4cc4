"""The same work on other tools, each written to win."""

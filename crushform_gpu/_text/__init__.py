"""Text files as people write them: encodings, names, TOML tables and CSV."""

"""Shipped TOML: profiles, glass, species, models and scenarios."""

"""The settings registry, the presets, and the order in which they overrule each other."""

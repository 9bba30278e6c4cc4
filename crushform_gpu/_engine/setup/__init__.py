"""From a plan to what never changes in its world: constants for the device, and settings for Python."""

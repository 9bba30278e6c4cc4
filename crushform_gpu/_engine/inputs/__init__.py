"""What is done to a world: by its scenario, and through the Python API."""

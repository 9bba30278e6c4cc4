"""Traffic logs: SUMO output and track tables."""

"""Whole runs: batches, checkpoints, workers, followers and fits."""
